#pragma once

#include <span>

#include "rocesniff/analysis/follow/context.h"

namespace rocesniff::analysis {

// The packet path. `shift` takes the frames' times to the tracker's clock.
void follow_batch(Context& context, std::span<const wire::Frame> frames, std::span<const wire::Packet> packets,
                  std::span<Tag> tags, Nanos shift);

}  // namespace rocesniff::analysis
