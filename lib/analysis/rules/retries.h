#pragma once

#include "rocesniff/analysis/flows/flow_view.h"
#include "rocesniff/wire/cm.h"

namespace rocesniff::analysis {

// The retry timer that the CM gave the flow's sender; 0 if that was not seen.
inline Nanos configured_timer(const FlowView& flow) {
  const std::optional<CmSettings>& cm = flow.cold().cm;
  return cm && cm->ack_timeout != 0 ? wire::ib_timeout(cm->ack_timeout) : 0;
}

// A ConnectX first retries after a few milliseconds and then doubles the wait. The QP's timeout only caps it (NVIDIA's
// notes on adaptive retransmission, and perftest issue 251).
inline bool is_adaptive(const FlowView& flow, const Retries& retries) {
  constexpr Nanos kUsualTimer = wire::ib_timeout(14);
  const bool growing = !retries.wait_shrank && retries.last_wait > retries.first_wait() * 7 / 4;
  if (const Nanos timer = configured_timer(flow); timer != 0)
    return retries.first_wait() < timer / 2 && (growing || retries.count == 1);
  return retries.first_wait() < kUsualTimer * 3 / 4 && growing;
}

}  // namespace rocesniff::analysis
