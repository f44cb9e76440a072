#pragma once

#include <algorithm>
#include <limits>

#include "rocesniff/base/time.h"

namespace rocesniff {

// A rate limit that allows bursts. It starts full, and a clock that goes back earns nothing.
class TokenBucket {
 public:
  TokenBucket(double per_second, double most, double most_debt = std::numeric_limits<double>::infinity())
      : per_second_(per_second), most_(most), most_debt_(most_debt), level_(most) {}

  // `spent` is what was used since the last call, for costs that are known only afterwards.
  void refill(Nanos now, double spent = 0) {
    add((now > last_ ? to_seconds(now - last_) * per_second_ : 0) - spent);
    last_ = now;
  }
  // A negative amount may leave a debt. Returns what there was no room for.
  double add(double amount) {
    const double wanted = level_ + amount;
    level_ = std::clamp(wanted, -most_debt_, most_);
    return std::max(wanted - most_, 0.0);
  }
  // All of it, or nothing.
  bool take(double amount) {
    if (level_ < amount) return false;
    level_ -= amount;
    return true;
  }

  double rate() const { return per_second_; }
  double level() const { return level_; }
  double fullness() const { return level_ / most_; }
  bool full() const { return level_ >= most_; }

 private:
  double per_second_;
  double most_;
  double most_debt_;
  double level_;
  Nanos last_ = 0;
};

}  // namespace rocesniff
