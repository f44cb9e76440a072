#pragma once

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/transport/state.h"

namespace rocesniff::analysis {

// Whether a listing shows a connection in this flow's place. Management datagrams make none.
bool heads_connection(const FlowView& flow);
// Its times are on the tracker's clock.
Connection describe(const FlowView& flow, const TransportState& port);

}  // namespace rocesniff::analysis
