#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "rocesniff/base/time.h"

namespace rocesniff::capture::verbs {

// How fast frames come to a queue. All times are steady ones. Owned by the capture thread.
class Arrivals {
 public:
  Arrivals(std::uint32_t queue_depth, Nanos now) : depth_(queue_depth), since_(now), judged_at_(now) {}

  // `first` is when the first of them arrived.
  void add(std::size_t frames, std::uint64_t bytes, Nanos first, Nanos now) {
    if (frames_ == 0) since_ = std::max(since_, first);
    frames_ += frames;
    unjudged_bytes_ += bytes;
    if ((unjudged_ += frames) < kFramesToJudge && now - judged_at_ < kSecond) return;
    const double seconds = to_seconds(now - std::exchange(judged_at_, now));
    fast_ = static_cast<double>(std::exchange(unjudged_, 0)) > kFastRate * seconds;
    bytes_per_second_ = static_cast<double>(std::exchange(unjudged_bytes_, 0)) / seconds;
  }

  // The queue is empty. Returns how long it will take to fill by a quarter, at the rate since it last was.
  Nanos caught_up(Nanos now) {
    const Nanos spent = std::min(now - std::exchange(since_, now), kSecond);
    const auto frames = static_cast<Nanos>(std::exchange(frames_, 0));
    return frames == 0 ? kSecond : std::max<Nanos>(spent, 0) * (depth_ / 4) / frames;
  }

  // Whether they have come by the million for longer than a burst, and with more bytes a second than that.
  bool fast_and_above(double bytes_per_second) const { return fast_ && bytes_per_second_ > bytes_per_second; }

 private:
  static constexpr std::uint64_t kFramesToJudge = 1'000'000;
  static constexpr double kFastRate = 2e6;

  Nanos depth_;
  Nanos since_;
  std::uint64_t frames_ = 0;
  Nanos judged_at_;
  std::uint64_t unjudged_ = 0;
  std::uint64_t unjudged_bytes_ = 0;
  bool fast_ = false;
  double bytes_per_second_ = 0;
};

}  // namespace rocesniff::capture::verbs
