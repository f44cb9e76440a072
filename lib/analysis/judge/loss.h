#pragma once

#include "rocesniff/analysis/follow/context.h"

// Why a requester went back: a NAK, a lost response, its timer, or nothing but disorder.
namespace rocesniff::analysis {

inline constexpr std::string_view kLossAdvice =
    "{look} Compare discard and CRC counters along that stretch. On a lossless fabric, check that PFC is on for this "
    "traffic's priority at every hop. Captures from both ends show the very packets: rocesniff compare.";

// The NAK that a flow has yet to act on. An unpaired flow takes any for this PSN to be its own.
PendingNak nak_for(const Context& context, Slot slot, std::uint32_t psn);
// Whether its receiver has lately not been ready, and the capture may have dropped one more RNR NAK.
bool may_have_missed_rnr_nak(const Context& context, Slot slot);
// A request below the highest PSN. It is `late` if it had not been seen, and may have `filled` a hole.
void note_step_back(Context& context, Slot slot, const wire::Packet& packet, PsnRange psns, bool late,
                    const std::optional<Hole>& filled);
// A request at or beyond the highest PSN, on a flow that has been in trouble.
void note_caught_up(Context& context, Slot slot);
// A positive answer to a flow that is watched.
void note_answer(Context& context, Slot slot, std::uint32_t psn);
// A READ response that is repeated, where its request is not to be seen.
void note_unasked_response(Context& context, Slot slot, const wire::Packet& packet);

// On which side of the capture a request that never reached its receiver was lost.
Where where_lost(const Context& context, Slot slot, std::uint32_t psn);
// Adds the time up to `until` to what the flow has lost, unless it is there already. Returns what it added.
Nanos charge_stall(Context& context, Slot slot, Nanos since, Nanos until);
// Waits for the PSN to be acknowledged, and then charges that time to the finding.
void begin_stall(Context& context, Slot slot, std::uint32_t psn, std::optional<Kind> kind);

}  // namespace rocesniff::analysis
