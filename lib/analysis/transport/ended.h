#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "rocesniff/analysis/connection.h"

namespace rocesniff::analysis {

// The worst of the connections that have left the table.
class EndedConnections {
 public:
  static constexpr std::size_t kMost = 32'768;

  void add(const Connection& connection) {
    if (kept_.size() == kMost) {
      ++left_out_;
      if (!is_worse(connection, kept_.front())) return;
      std::pop_heap(kept_.begin(), kept_.end(), is_worse);
      kept_.pop_back();
    }
    kept_.push_back(connection);
    std::push_heap(kept_.begin(), kept_.end(), is_worse);
  }
  const std::vector<Connection>& kept() const { return kept_; }
  std::uint64_t left_out() const { return left_out_; }

 private:
  static bool is_worse(const Connection& a, const Connection& b) { return worse(a, b); }

  std::vector<Connection> kept_;  // A heap with the least troubled on top.
  std::uint64_t left_out_ = 0;
};

}  // namespace rocesniff::analysis
