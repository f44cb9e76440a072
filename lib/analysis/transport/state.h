#pragma once

#include <array>
#include <cstdint>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/flows/events.h"
#include "rocesniff/analysis/flows/flow_table.h"
#include "rocesniff/analysis/transport/recent_requests.h"
#include "rocesniff/storage/follower.h"

namespace rocesniff::analysis {

// What a sender's timers are taken to be, since its packets do not say.
struct SenderTimers {
  Nanos shortest_timeout = 0;
  Nanos slowest_nak_reaction = 0;
  Nanos slow_command = 0;
  Nanos stalled_command = 0;
};

// The sums of what is counted on flows, with those that have left the table.
struct TransportCounts {
  std::uint64_t payload_bytes = 0;
  std::uint64_t messages = 0;
  std::uint64_t resent = 0;
  std::uint64_t seq_naks = 0;
  std::uint64_t rnr_naks = 0;
  std::uint64_t fatal_naks = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t uncaptured = 0;
  std::uint64_t evictions = 0;
  std::uint64_t untracked_packets = 0;
  std::array<std::uint64_t, kNotJudgedCount> not_judged{};
  Histogram ack_latency;
  Histogram ce_to_cnp;
};

// What the state machines of one port's flows share.
struct TransportState {
  explicit TransportState(std::size_t most_flows) : flows(most_flows) {}

  Timeline timeline;
  FlowTable flows;
  TransportCounts counts;
  SenderTimers timers;
  Listeners listeners;
  RecentRequests requests;
  storage::Follower storage;
  RecentMap<PendingNak> stray_naks{4096};  // From flows that are not paired, by the requester's addresses and PSN.
};

}  // namespace rocesniff::analysis
