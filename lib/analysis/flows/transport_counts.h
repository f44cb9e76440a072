#pragma once

#include "rocesniff/analysis/connection.h"

namespace rocesniff::analysis {

// The sums of what is counted on a port's flows, with those that have left the table.
struct TransportCounts {
  std::uint64_t payload_bytes = 0;
  std::uint64_t messages = 0;
  std::uint64_t resent = 0;
  std::uint64_t seq_naks = 0;
  std::uint64_t rnr_naks = 0;
  std::uint64_t fatal_naks = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t duplicates = 0;                             // Copies that a mirror delivered twice.
  std::uint64_t uncaptured = 0;                             // PSNs that the network delivered and the capture missed.
  std::array<std::uint64_t, kNotJudgedCount> not_judged{};  // Packets, by NotJudged. They fall if that changes.
  Histogram ack_latency;
  Histogram ce_to_cnp;
  std::uint64_t evictions = 0;          // Flows forgotten to make room.
  std::uint64_t untracked_packets = 0;  // Counted, but no flow could be had for them.
};

}  // namespace rocesniff::analysis
