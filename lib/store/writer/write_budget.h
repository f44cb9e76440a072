#pragma once

#include <vector>

#include "rocesniff/base/units.h"
#include "rocesniff/store/journal/block.h"
#include "rocesniff/store/writer/fair_share.h"

namespace rocesniff::store {

// Spares the disk. Once a port has spent its share, only its notable packets pass until the share has filled up again,
// so what gets through of the rest comes in unbroken runs, which can still be read.
class WriteBudget {
 public:
  // For live rotating files, unless the user chose a rate: a short capture is whole, and a disk lasts.
  static constexpr std::uint64_t kDefaultRate = kMiB;
  static constexpr std::uint64_t kDefaultAllowance = kGiB;

  // `allowance` is what may be written beyond the rate, once.
  WriteBudget(std::uint64_t bytes_per_second, std::size_t ports, std::uint64_t allowance = 0);

  void refill(Nanos now);
  // Bytes of any worth, as long as the port's share lasts.
  bool admit_all(std::size_t port, std::size_t bytes);
  bool admit(std::size_t port, Priority priority, std::size_t bytes);
  bool spent(std::size_t port) const { return spent_[port]; }
  std::uint64_t allowance() const { return allowance_; }

 private:
  std::uint64_t allowance_;
  FairShare ordinary_;
  FairShare notable_;
  FairShare cnps_;
  std::vector<bool> spent_;  // By port.
};

}  // namespace rocesniff::store
