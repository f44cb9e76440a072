#pragma once

#include "rocesniff/analysis/follow/context.h"

// CE marks and CNPs, and what they did to a flow's rate.
namespace rocesniff::analysis {

void note_mark(Context& context, Slot slot, const wire::Packet& packet);
// `slot` is the CNP's own flow.
void note_cnp(Context& context, Slot slot, const wire::Packet& packet);
// For each packet of a flow that is congested.
void measure_rate(Context& context, Slot slot, const wire::Frame& frame, const wire::Packet& packet);
void judge_congestion(Context& context, Slot slot, bool finally);

}  // namespace rocesniff::analysis
