#pragma once

#include <deque>
#include <optional>

#include "rocesniff/analysis/totals.h"
#include "rocesniff/pipeline/status.h"

namespace rocesniff::pipeline {

// Compares what the sniffer saw with what the port counted, over the last few readings.
class CoverageMeter {
 public:
  struct Reading {
    std::optional<std::uint64_t> port_rx;
    std::optional<std::uint64_t> port_tx;
    analysis::ByDirection seen{};
    bool attached = false;
  };

  void add(Reading reading);
  Coverage coverage() const;
  // Since the first reading that had the port's counters.
  Coverage overall() const;
  // All along the sniffer was attached and got nothing, while the port counted RDMA packets.
  bool sees_nothing() const;

 private:
  static constexpr std::size_t kReadings = 6;

  static Coverage between(const Reading& first, const Reading& last);

  std::deque<Reading> readings_;
  std::optional<Reading> first_;
};

}  // namespace rocesniff::pipeline
