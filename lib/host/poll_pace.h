#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "rocesniff/base/time.h"

namespace rocesniff::host {

// What a reading takes: the least of the last three, since a thread that lost its CPU meanwhile measures too much.
class ReadCost {
 public:
  void add(Nanos cost) { costs_[count_++ % costs_.size()] = cost; }
  bool known() const { return count_ >= costs_.size(); }
  // 0 until it is known.
  Nanos value() const { return std::ranges::min(costs_); }

 private:
  std::array<Nanos, 3> costs_{};
  std::size_t count_ = 0;
};

// How often one port's counters may be read.
struct PollPace {
  ReadCost cheap;   // Traffic, congestion and errors, from sysfs.
  ReadCost costly;  // Mostly ethtool's statistics, under the host-wide RTNL lock.

  // The card's firmware is kept busy for 2% of the time at most, as long as rates can still be made.
  Nanos cheap_period() const { return std::clamp(cheap.value() * 50, kSecond, 5 * kSecond); }

  // All ports together hold the lock for 1% of the time at most, or 5% during a test of the guard. However quick the
  // firmware, a reading is some 26 commands, so the ports also share one reading a second, or up to five seconds each.
  Nanos costly_period(std::size_t ports, bool urgent = false) const {
    const auto count = static_cast<Nanos>(std::max<std::size_t>(ports, 1));
    if (urgent || !costly.known()) return std::clamp(costly.value() * count * 20, kSecond, 10 * kSecond);
    return std::clamp(costly.value() * count * 100, std::min<Nanos>(count, 5) * kSecond, kMinute);
  }
};

}  // namespace rocesniff::host
