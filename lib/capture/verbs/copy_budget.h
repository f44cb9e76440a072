#pragma once

#include <cstdint>

#include "rocesniff/base/token_bucket.h"

namespace rocesniff::capture::verbs {

// The bytes that the card may copy to the host. They are charged as frames complete, so the limit acts one
// queue late, and pays that debt off afterwards.
class CopyBudget {
 public:
  // `most_debt` is what one queue can overspend. Slices cannot be refused, and must not pile up debt beyond it.
  CopyBudget(std::uint64_t bytes_per_second, std::uint64_t most_debt, Nanos now)
      : bytes_(static_cast<double>(bytes_per_second), static_cast<double>(bytes_per_second) * kBurstSeconds,
               static_cast<double>(most_debt)) {
    bytes_.refill(now);
  }

  void charge(std::uint64_t bytes, Nanos now) {
    bytes_.refill(now);
    bytes_.add(-static_cast<double>(bytes));
  }
  bool lasts() const { return bytes_.level() > 0; }

 private:
  static constexpr double kBurstSeconds = 0.1;

  TokenBucket bytes_;
};

}  // namespace rocesniff::capture::verbs
