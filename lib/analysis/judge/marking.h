#pragma once

#include "rocesniff/analysis/follow/context.h"

// How a flow's packets are classed and spread: DSCP, ECN, VLAN priority and UDP source port.
namespace rocesniff::analysis {

// At a flow's first request.
void count_towards_spread(Context& context, Slot slot);
void judge_marking(Context& context, Slot slot);

}  // namespace rocesniff::analysis
