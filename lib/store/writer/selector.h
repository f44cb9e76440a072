#pragma once

#include <optional>
#include <vector>

#include "rocesniff/capture/file/filter.h"
#include "rocesniff/store/journal/block.h"
#include "rocesniff/store/options.h"
#include "rocesniff/store/token_bucket.h"

namespace rocesniff::store {

// Spares the disk. Once the budget is spent, only notable packets pass until it has filled up again, so what gets
// through of the rest comes in unbroken runs, which can still be read.
class WriteBudget {
 public:
  explicit WriteBudget(std::uint64_t bytes_per_second);

  void refill(Nanos now);
  bool admit_all(std::size_t bytes) { return !spent_ && ordinary_.take(static_cast<double>(bytes)); }
  bool admit(Worth worth, std::size_t bytes);

 private:
  TokenBucket ordinary_;
  TokenBucket notable_;
  TokenBucket cnps_;
  bool spent_ = false;
};

// Applies the filter and the write budget. Owned by the writer thread.
class Selector {
 public:
  struct Choice {
    Records records;  // Valid until the next call, and while the block is pinned.
    bool thinned = false;
  };

  void configure(const WriteSettings& settings);
  Choice choose(const Block& block, std::uint32_t from, std::uint32_t to, Nanos now);

 private:
  capture::Filter filter_;
  std::optional<WriteBudget> budget_;
  std::vector<std::uint8_t> chosen_;
};

}  // namespace rocesniff::store
