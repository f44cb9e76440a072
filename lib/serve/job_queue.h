#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace rocesniff::serve {

// Runs jobs that block, one at a time, away from the threads that serve sockets. After each it rests for as long as the
// job took, up to a limit, so that no number of clients can keep the trackers busy copying their tables.
class JobQueue {
 public:
  JobQueue() = default;
  // Waits for the running job, and drops the others.
  ~JobQueue();

  // False if too many are waiting. A job must not throw.
  bool add(std::function<void()> job);

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> jobs_;
  bool stopping_ = false;
  std::thread thread_;  // Started by the first job.
};

}  // namespace rocesniff::serve
