#pragma once

#include <algorithm>

#include "rocesniff/base/time.h"

namespace rocesniff::store {

// Starts full. A clock that goes back earns nothing.
class TokenBucket {
 public:
  TokenBucket(double per_second, double most) : per_second_(per_second), most_(most), level_(most) {}

  void refill(Nanos now) {
    if (now > last_) add(to_seconds(now - last_) * per_second_);
    last_ = now;
  }
  // A negative amount may leave a debt.
  void add(double amount) { level_ = std::min(most_, level_ + amount); }
  // All of it, or nothing.
  bool take(double amount) {
    if (level_ < amount) return false;
    level_ -= amount;
    return true;
  }
  double fullness() const { return level_ / most_; }

 private:
  double per_second_;
  double most_;
  double level_;
  Nanos last_ = 0;
};

}  // namespace rocesniff::store
