#pragma once

#include <infiniband/verbs.h>

// A card cannot tell how its CQ is polled, and a provider does not check. These checks stand around the provider's
// ibv_start_poll, ibv_next_poll and ibv_end_poll, and abort on misuse. Any thread may call them.
namespace rocesniff::simnic {

void watch_polls(ibv_cq_ex* cq, bool single_threaded);
// For a CQ that is being destroyed, whether or not it was watched.
void stop_watching_polls(const ibv_cq* cq);
bool this_thread_polls(const ibv_cq* cq);

}  // namespace rocesniff::simnic
