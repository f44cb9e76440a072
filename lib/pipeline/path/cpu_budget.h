#pragma once

#include "rocesniff/base/time.h"
#include "rocesniff/base/token_bucket.h"

namespace rocesniff::pipeline {

// Holds the process, its clients aside, to a number of cores. Each capture thread keeps the same count by itself, and
// sleeps while the budget is overspent; the later stages then have no work either.
class CpuBudget {
 public:
  CpuBudget(double cores, Nanos now, Nanos cpu_time)
      : cores_(cores),
        credit_(cores * kSecond, cores * kLongestMemory, cores * kLongestMemory),
        checked_at_(now),
        ran_at_(now),
        cpu_time_(cpu_time) {
    credit_.refill(now);
    credit_.take(credit_.level());
  }

  // Reading the CPU time is a system call, so it is not done for each batch.
  bool due(Nanos now) const { return now - checked_at_ >= kMillisecond; }

  bool runs_low() const { return credit_.fullness() < 0.5; }

  // How long to rest.
  Nanos charge(Nanos now, Nanos cpu_time) {
    credit_.refill(now, static_cast<double>(cpu_time - cpu_time_));
    checked_at_ = now;
    cpu_time_ = cpu_time;
    if (credit_.level() < 0 && now - ran_at_ < kLongestRest) return static_cast<Nanos>(-credit_.level() / cores_);
    ran_at_ = now;
    return 0;
  }

 private:
  // Savings let a burst through at full speed. The same bound on debt keeps one costly moment, such as pinning a
  // card's buffers, from blinding the other ports for long.
  static constexpr Nanos kLongestMemory = 100 * kMillisecond;
  // Other threads, such as the writer, can keep a small budget overspent for good.
  static constexpr Nanos kLongestRest = 2 * kLongestMemory;

  double cores_;
  TokenBucket credit_;  // Nanoseconds of CPU time.
  Nanos checked_at_;
  Nanos ran_at_;
  Nanos cpu_time_;
};

}  // namespace rocesniff::pipeline
