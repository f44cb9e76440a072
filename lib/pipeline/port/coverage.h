#pragma once

#include <deque>
#include <optional>

#include "rocesniff/analysis/totals.h"
#include "rocesniff/pipeline/port/other_functions.h"
#include "rocesniff/pipeline/status.h"

namespace rocesniff::pipeline {

// Compares what the sniffer saw with what the port counted, over the last few seconds.
class CoverageMeter {
 public:
  struct Reading {
    Nanos time = 0;
    std::optional<std::uint64_t> port_rx;
    std::optional<std::uint64_t> port_tx;
    analysis::ByDirection seen{};
    bool attached = false;
    OtherFunctions::ByDirection others{};  // All so far.
  };

  void add(Reading reading);
  Coverage coverage() const;
  // Since the first reading that had the port's counters.
  Coverage overall() const;
  // For the whole window the sniffer was attached and got nothing, while the port counted RDMA packets.
  bool sees_nothing() const;
  // The same for however short a time, given what had been seen once the queue was drained.
  bool saw_nothing(const analysis::ByDirection& seen) const;

 private:
  static constexpr Nanos kWindow = 4500 * kMillisecond;  // Six readings a second apart.

  static Coverage between(const Reading& first, const Reading& last);

  std::deque<Reading> readings_;
  std::optional<Reading> first_;
};

}  // namespace rocesniff::pipeline
