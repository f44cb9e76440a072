#pragma once

#include "rocesniff/analysis/follow/context.h"

// Some evidence needs time to gather. Each flow keeps its own appointment for judging it, which its next packet or the
// sweep then keeps, whichever comes first. So the findings depend on neither batches nor ticks, and nothing ever has to
// go through the whole table at once.
namespace rocesniff::analysis {

inline constexpr Nanos kShortReview = 100 * kMillisecond;
inline constexpr Nanos kLongReview = kSecond;

// Judges what is due.
void judge(Context& context, Slot slot);
// The same at a packet, before it is counted; and makes the next appointment.
void review(Context& context, Slot slot);
// No more evidence will come.
void judge_finally(Context& context, Slot slot);

}  // namespace rocesniff::analysis
