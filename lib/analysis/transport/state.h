#pragma once

#include <cstddef>

#include "rocesniff/analysis/flows/events.h"
#include "rocesniff/analysis/flows/flow_table.h"
#include "rocesniff/analysis/flows/transport_counts.h"
#include "rocesniff/analysis/transport/recent_requests.h"
#include "rocesniff/storage/command_tracker.h"

namespace rocesniff::analysis {

// What a sender's timers are taken to be, since its packets do not say.
struct SenderTimers {
  Nanos shortest_timeout = 0;
  Nanos slowest_nak_reaction = 0;
  Nanos slow_command = 0;
  Nanos stalled_command = 0;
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
  storage::CommandTracker storage;
  RecentMap<PendingNak> stray_naks{4096};  // From flows that are not paired, by the requester's addresses and PSN.
};

}  // namespace rocesniff::analysis
