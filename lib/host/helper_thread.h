#pragma once

#include <functional>
#include <future>
#include <thread>

namespace rocesniff::host {

// A thread that may hang in the kernel, as a read from a failing card does. The destructor joins it if it ends soon,
// and otherwise leaves it behind, so its work must share ownership of all that it touches. It takes no signals.
class HelperThread {
 public:
  HelperThread(const char* name, std::function<void()> work);
  HelperThread(const HelperThread&) = delete;
  HelperThread& operator=(const HelperThread&) = delete;
  ~HelperThread();

  bool ended() const;
  // For a thread that is known to hang: the destructor will not wait at all.
  void abandon() { thread_.detach(); }

 private:
  std::future<void> end_;
  std::thread thread_;
};

}  // namespace rocesniff::host
