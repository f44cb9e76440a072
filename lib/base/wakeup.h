#pragma once

#include <atomic>

#include "rocesniff/base/fd.h"
#include "rocesniff/base/time.h"

namespace rocesniff {

// Wakes one sleeping thread without a lock; ringing makes no system call while that thread is awake.
// The sleeper calls arm(), looks for work once more, and then calls wait() or disarm().
class Wakeup {
 public:
  Wakeup();

  // Any thread, after it has published the work.
  void ring() {
    if (armed_.exchange(false, std::memory_order_acq_rel)) signal();
  }

  void arm() { armed_.exchange(true, std::memory_order_acq_rel); }
  // Also wakes when `other_fd` is readable.
  void wait(Nanos timeout, int other_fd = -1);
  // Also call this after polling fd() together with other descriptors.
  void disarm();
  int fd() const { return event_.get(); }

 private:
  void signal();

  Fd event_;
  std::atomic<bool> armed_{false};
};

}  // namespace rocesniff
