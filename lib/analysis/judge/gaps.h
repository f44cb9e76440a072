#pragma once

#include "rocesniff/analysis/follow/context.h"

// Missing PSNs by themselves are never the network's fault: only a NAK or a resend shows that.
namespace rocesniff::analysis {

void open_request_hole(Context& context, Slot slot, PsnRange psns, bool certain);
void open_response_hole(Context& context, Slot slot, PsnRange psns, bool certain);
// Holes that the receiver has acknowledged were the capture's.
void close_acknowledged_holes(Context& context, Slot slot);
// Stops waiting for the oldest to be filled.
void give_up_on_hole(Context& context, Slot slot, Holes& holes);
// Gives up on those that no resend can be coming for.
void judge_holes(Context& context, Slot slot, bool finally);

void note_late_response(Context& context, Slot slot);
// Reports the packets that came late, now that no resends have followed them.
void judge_late_requests(Context& context, Slot slot);

std::uint64_t frame_of(const Context& context, const Hole& hole);

}  // namespace rocesniff::analysis
