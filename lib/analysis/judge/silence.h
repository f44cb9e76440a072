#pragma once

#include "rocesniff/analysis/follow/context.h"

// Connections that are dying. The evidence is the sender's own retries, never silence alone.
namespace rocesniff::analysis {

// After each retry, which cost `cost`; and once more when the retries are `over` with no answer.
void judge_silence(Context& context, Slot slot, Retries& retries, Nanos cost, bool over);
// It got through after all.
void note_alive(Context& context, Slot slot, Retries& retries);

}  // namespace rocesniff::analysis
