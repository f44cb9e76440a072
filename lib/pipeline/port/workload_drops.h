#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "rocesniff/base/time.h"

namespace rocesniff::pipeline {

// A port's out_of_buffer without the copies that the sniffer's own queue had no room for. It never counts one of those.
class WorkloadDrops {
 public:
  struct Reading {
    Nanos time = 0;
    std::uint64_t port_drops = 0;
    std::uint64_t own_drops = 0;  // Those that the queue's own counter has shown.
    Nanos own_drops_time = 0;     // When the source last gave that figure.
    bool shares_counter = false;  // The queue has no counter of its own.
    std::uint64_t capture_gaps = 0;
  };

  void add(const Reading& reading);
  // Absent while the sniffer's queue runs empty. Even a counter of its own is not read at the same instant as the
  // port's, and a total that stood still would pass for good news.
  std::optional<std::uint64_t> total() const { return known_ ? std::optional(total_) : std::nullopt; }

 private:
  std::deque<Reading> waiting_;  // For the queue's count to catch up with them.
  Reading settled_;
  std::uint64_t unattributed_ = 0;
  std::uint64_t total_ = 0;
  bool known_ = false;
};

}  // namespace rocesniff::pipeline
