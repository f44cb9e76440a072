#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "rocesniff/base/time.h"

namespace rocesniff::capture::verbs {

// Adds up readings of out_of_buffer, which is 32 bits wide, wraps, and returns to 0 when the card is reset.
class DropCount {
 public:
  void update(std::optional<std::uint64_t> reading, Nanos now) {
    if (!reading) return;
    total_ = total_ ? *total_ + increase(*reading, now) : 0;
    last_ = *reading;
    last_at_ = now;
  }

  // Since the first reading. Absent until there has been one.
  std::optional<std::uint64_t> total() const { return total_; }

 private:
  // Tells a wrap from a reset: a fall is a wrap if frames could have been dropped that fast.
  static constexpr double kMostDropsASecond = 200e6;
  static constexpr std::uint32_t kHalfRange = 1U << 31;

  std::uint64_t increase(std::uint64_t reading, Nanos now) const {
    const auto difference = static_cast<std::uint32_t>(reading - last_);
    if (reading >= last_) return difference < kHalfRange ? difference : 0;
    const double possible = std::min<double>(kMostDropsASecond * std::max(to_seconds(now - last_at_), 0.1), kHalfRange);
    if (difference <= possible) return difference;
    return static_cast<double>(reading) <= possible ? reading : 0;
  }

  std::optional<std::uint64_t> total_;
  std::uint64_t last_ = 0;
  Nanos last_at_ = 0;
};

}  // namespace rocesniff::capture::verbs
