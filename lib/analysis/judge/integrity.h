#pragma once

#include "rocesniff/analysis/follow/context.h"

// Tells corruption on the path from a copy that a mirror has altered.
namespace rocesniff::analysis {

// False if the packet is truly damaged, so that its headers cannot be trusted.
bool note_bad_icrc(Context& context, Slot slot, const wire::Packet& packet);
void judge_icrcs(Context& context, Slot slot);

}  // namespace rocesniff::analysis
