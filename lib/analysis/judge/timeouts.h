#pragma once

#include "rocesniff/analysis/follow/context.h"

// What a timeout meant shows only in what follows it: the answers to the resends, or more timeouts.
namespace rocesniff::analysis {

// The requester has gone back to `psn` after `silence`; `packet` is the first resend that was seen.
void note_timeout(Context& context, Slot slot, const wire::Packet& packet, std::uint32_t psn, Nanos silence,
                  bool after_hole);
void note_answer_to_retries(Context& context, Slot slot, std::uint32_t psn);
void judge_timeouts(Context& context, Slot slot, bool finally);

}  // namespace rocesniff::analysis
