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
    Records records;  // Valid until the next call, and while the block is pinned.
    bool thinned = false;
  };

  void configure(const WriteSettings& settings);
  void add_port();
  Choice choose(const Block& block, std::uint32_t from, std::uint32_t to, Nanos now);

 private:
  void renew_budget();

  capture::Filter filter_;
  std::uint64_t bytes_per_second_ = 0;
  std::size_t port_states_ = 0;
  std::optional<WriteBudget> budget_;
  std::vector<std::uint8_t> chosen_;
};

}  // namespace rocesniff::store
