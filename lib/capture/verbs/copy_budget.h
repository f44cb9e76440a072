#pragma once

#include <algorithm>
#include <cstdint>

#include "rocesniff/base/time.h"

namespace rocesniff::capture::verbs {

// A token bucket of the bytes that the card may copy to the host. It is charged as frames complete, so it acts one
// queue late, and pays that debt off afterwards.
class CopyBudget {
 public:
  // `most_debt` is what one queue can overspend. Slices cannot be refused, and must not pile up debt beyond it.
  CopyBudget(std::uint64_t bytes_per_second, std::uint64_t most_debt, Nanos now)
      : rate_(static_cast<double>(bytes_per_second)),
        most_debt_(static_cast<double>(most_debt)),
        balance_(rate_ * kBurstSeconds),
        updated_(now) {}

  void charge(std::uint64_t bytes, Nanos now) {
    balance_ = std::min(balance_ + rate_ * to_seconds(now - updated_), rate_ * kBurstSeconds);
    balance_ = std::max(balance_ - static_cast<double>(bytes), -most_debt_);
    updated_ = now;
  }

  bool lasts() const { return balance_ > 0; }

 private:
  static constexpr double kBurstSeconds = 0.1;

  double rate_;
  double most_debt_;
  double balance_;
  Nanos updated_;
};

}  // namespace rocesniff::capture::verbs
