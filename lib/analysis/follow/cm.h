#pragma once

#include "rocesniff/analysis/follow/context.h"

namespace rocesniff::analysis {

// Follows the connection manager, if this MAD is one of its messages. Returns the slot of the connection that it is
// about, if there is one. It may end or evict any flow.
Slot follow_cm(Context& context, const wire::Frame& frame, const wire::Packet& packet);

}  // namespace rocesniff::analysis
