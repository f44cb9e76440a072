#pragma once

#include "rocesniff/analysis/port/sample.h"

namespace rocesniff::analysis {

// The counters of a busy, healthy ConnectX port with PFC on priority 3. Tests add the trouble.
struct CountingPort {
  static constexpr int kLossless = 3;

  CountingPort() {
    sample.link_up = true;
    sample.link_downs[0] = 4;
    sample.physical_errors[0] = 1'000'000;
    sample.bytes = sample.discards = sample.pause_storms = sample.pci_stalled_percent = 0;
    sample.timeouts = sample.retries_exceeded = 17;
    sample.completion_errors = {900, 5000};
    sample.flushes = {880, 5000};
    for (PortSample::Pauses* pauses : {&sample.pauses_received, &sample.pauses_sent}) {
      pauses->frames[kLossless] = pauses->microseconds[kLossless] = 0;
    }
  }

  const PortSample& next_second() {
    sample.time += kSecond;
    *sample.bytes += bytes_per_second;
    return sample;
  }

  PortSample sample;
  std::uint64_t bytes_per_second = 10'000'000'000;
};

}  // namespace rocesniff::analysis
