#pragma once

#include <optional>
#include <vector>

#include "rocesniff/capture/file/filter.h"
#include "rocesniff/store/journal/block.h"
#include "rocesniff/store/options.h"
#include "rocesniff/store/writer/write_budget.h"

namespace rocesniff::store {

// Applies the filter and the write budget. Owned by the writer thread.
class Selector {
 public:
  struct Choice {
    Records records;            // Valid until the next call, and while the block is pinned.
    std::uint64_t thinned = 0;  // Packets that the write budget left out.
    std::uint32_t end = 0;      // Of the packets that it chose from.
  };

  void configure(const WriteSettings& settings);
  void add_port();
  // From some or all of these packets.
  Choice choose(const Block& block, std::uint32_t from, std::uint32_t to, Nanos now);

 private:
  void renew_budget(std::optional<std::uint64_t> bytes_per_second);
  void tell_of_thinning();

  capture::Filter filter_;
  std::optional<std::uint64_t> bytes_per_second_;             // None: the default.
  std::uint64_t allowance_ = WriteBudget::kDefaultAllowance;  // What is left of it; a reload gives no new one.
  std::size_t ports_ = 0;
  bool told_of_thinning_ = false;
  std::optional<WriteBudget> budget_;
  std::vector<std::uint8_t> rebuilt_;
  std::vector<std::uint8_t> chosen_;
};

}  // namespace rocesniff::store
