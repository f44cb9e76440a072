#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "rocesniff/base/time.h"

namespace rocesniff::pipeline {

// Decides when a port keeps only evidence: while doing everything would make it lose frames again and again. A burst
// that overflows the queue once is no reason. From time to time it tries everything again, and ends that
// trial before it costs a frame. Owned by the port's capture thread.
class LoadShedding {
 public:
  // `dropped` is the source's count, if it has one. It lags by up to half a second. `strained` says that frames will
  // soon be lost if the port goes on as it is.
  bool update(Nanos now, bool queue_ran_empty, std::optional<std::uint64_t> dropped, bool strained = false) {
    if (!dropped || *dropped != dropped_) drop_time_ = now;
    dropped_ = dropped.value_or(0);
    if (strained && now < until_) until_ = std::max(until_, now + kLately);
    const bool trial_failed = now >= until_ && (strained || queue_ran_empty) && now - until_ < kTrial;
    if (!queue_ran_empty && !trial_failed) return now < until_;

    if (queue_ran_empty) overflows_ = now - std::exchange(overflow_time_, now) < kLately ? overflows_ + 1 : 1;
    if (trial_failed) {
      hold_ = std::min(2 * hold_, kLongestHold);
      until_ = now + hold_;
    } else if (overflows_ >= kOverflows && now - drop_time_ < kLately) {
      if (now >= until_) hold_ = kFirstHold;
      until_ = now + hold_;
    }
    return now < until_;
  }

 private:
  static constexpr Nanos kLongAgo = -kHour;
  static constexpr int kOverflows = 3;
  static constexpr Nanos kLately = 500 * kMillisecond;  // A small CPU budget rests for up to 200 ms.
  static constexpr Nanos kTrial = 10 * kSecond;
  static constexpr Nanos kFirstHold = kSecond;
  static constexpr Nanos kLongestHold = 32 * kSecond;

  std::uint64_t dropped_ = 0;
  Nanos drop_time_ = kLongAgo;
  Nanos overflow_time_ = kLongAgo;
  int overflows_ = 0;
  Nanos hold_ = kFirstHold;
  Nanos until_ = kLongAgo;
};

}  // namespace rocesniff::pipeline
