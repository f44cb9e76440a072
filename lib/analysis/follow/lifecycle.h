#pragma once

#include "rocesniff/analysis/follow/context.h"

// How flows enter and leave the table.
namespace rocesniff::analysis {

// Makes room if it must, sparing one flow's connection. kNoSlot if there is none to be had.
Slot open_flow(Context& context, const FlowKey& key, Slot spared = kNoSlot);
// The flow of a packet, which is opened if it is new.
Slot flow_for(Context& context, const wire::Frame& frame, const wire::Packet& packet);
// Judges what is pending, and erases both directions.
void end_connection(Context& context, Slot slot, ConnectionState state = ConnectionState::kClosed);
// Ends one of the connections that have been idle longest. False if there is none.
bool evict_one(Context& context, Slot spared = kNoSlot);
// Whether a packet that does not follow on shows that its QP number has been used again.
bool starts_new_connection(Context& context, Slot slot, const wire::Packet& packet);

}  // namespace rocesniff::analysis
