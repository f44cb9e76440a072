#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "card/device.h"
#include "rocesniff/base/wakeup.h"

namespace rocesniff::simnic {

// A detached thread that takes no signals, since the program's signals must reach the program's threads.
void start_card_thread(const char* name, std::function<void()> work);

// All the cards of this process, and the thread that keeps their time: it injects timed faults, serves `simnic ctl`
// and keeps the counter files fresh. Any thread may call it. It lives until the process is gone.
class Host {
 public:
  // The first call starts the cards, so a shell or a wrapper that never uses verbs has none.
  static Host& get();
  // Null if they have not been started in this process.
  static Host* started();

  std::deque<Device>& devices() { return devices_; }
  const std::string& sysfs_root() const { return sysfs_root_; }
  bool has_capability(int capability) const;
  // Counts whole pages against the locked-memory limit. Returns 0 or the errno.
  int pin(std::uint64_t bytes);
  void unpin(std::uint64_t bytes);
  // For what a card tolerates and a program should still not do. Each text is printed once.
  void warn(std::string_view text);
  void note_drained();
  bool end_was_signalled() const { return end_was_signalled_; }
  void write_stats_file();

 private:
  explicit Host(const std::string& scratch);

  [[noreturn]] void serve();
  void answer(const Fd& client);
  void accept_fault(const Fault& fault);
  void inject_due_faults();
  void refresh();
  void signal_end();
  std::string stats_json();

  const Settings settings_;
  const std::string sysfs_root_;
  const pid_t process_;
  std::deque<Device> devices_;
  std::atomic<std::uint64_t> locked_bytes_{0};
  std::atomic<std::uint64_t> warning_count_{0};
  std::mutex warnings_mutex_;
  std::vector<std::string> warned_;
  std::atomic<int> busy_devices_{0};
  std::atomic<bool> end_was_signalled_{false};
  Wakeup wakeup_;

  // Only the host's thread uses these, once it runs.
  Nanos start_ = 0;
  Fd listener_;
  std::vector<Fault> timed_faults_;  // The earliest last.
  bool end_is_pending_ = false;
};

}  // namespace rocesniff::simnic
