#pragma once

#include "rocesniff/analysis/follow/context.h"

namespace rocesniff::analysis {

extern const Cause kSequenceNak;
extern const Cause kRnrNak;

// Counts and judges a NAK. It is `followed` if the flow's peer is known to have sent its PSN.
void note_nak(Context& context, Slot slot, const wire::Packet& packet, bool followed);

}  // namespace rocesniff::analysis
