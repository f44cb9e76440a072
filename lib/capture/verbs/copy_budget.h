#pragma once

#include <cstdint>

#include "rocesniff/base/token_bucket.h"

namespace rocesniff::capture::verbs {

// How much of a budget can be saved up.
inline constexpr double kBurstSeconds = 0.1;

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
  double rate() const { return bytes_.rate(); }

 private:
  TokenBucket bytes_;
};

// The same for all that the sniffer sends across PCIe. Its rate may change, so its account is kept in seconds.
class PcieBudget {
 public:
  void charge(std::uint64_t bytes, double bytes_per_second, Nanos now) {
    seconds_.refill(now);
    seconds_.add(-static_cast<double>(bytes) / bytes_per_second);
  }
  // As it runs low, whole frames give way first, then the sample of them, and slices last.
  bool allows_whole_frames() const { return seconds_.fullness() > 0.75; }
  bool allows_sample() const { return seconds_.fullness() > 0.5; }
  bool lasts() const { return seconds_.level() > 0; }

 private:
  TokenBucket seconds_{1, kBurstSeconds};
};

}  // namespace rocesniff::capture::verbs
