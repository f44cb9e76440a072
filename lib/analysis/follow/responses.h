#pragma once

#include "rocesniff/analysis/follow/requests.h"
#include "rocesniff/analysis/judge/loss.h"

// Follows ACKs, NAKs and READ responses, which carry the PSNs of the other direction's requests.
namespace rocesniff::analysis {

inline void time_answer(Context& context, Flow& responder, Flow& requester, std::uint32_t psn) {
  requester.clear(Flow::kProbing);
  const auto ticks = static_cast<std::int32_t>(probe_clock(context.now) - requester.probe_clock);
  const Nanos latency = Nanos{std::max(ticks, 0)} << kProbeClockShift;
  // An ACK for a later PSN may be a coalesced one, or the capture may have missed the right one, even a wrap ago.
  if (psn != requester.probe_psn && (ticks < 0 || context.blind_since(context.now - latency) ||
                                     latency > elapsed(requester.request_time, context.now) + kMillisecond * 50)) {
    return;
  }
  responder.latency.add(latency);
  responder.quickest_answer = std::min(responder.quickest_answer, latency);
  context.totals.ack_latency.add(latency);
}

// A response acknowledges every request up to its PSN.
[[gnu::always_inline]] inline void acknowledge(Context& context, Flow& responder, Flow& requester, std::uint32_t psn) {
  if (requester.has(Flow::kProbing) && !wire::psn_before(psn, requester.probe_psn))
    time_answer(context, responder, requester, psn);
  if (!wire::psn_before(psn, requester.unacked_psn)) requester.unacked_psn = wire::psn_add(psn, 1);
  if (requester.has(Flow::kWatched)) [[unlikely]]
    note_answer(context, responder.peer, psn);
}

inline void remember_response(const Context& context, Flow& flow, const wire::Packet& packet) {
  flow.set(Flow::kResponded);
  flow.response_time = context.now;
  flow.response_psn = packet.psn;
  flow.syndrome = packet.syndrome;
  remember_ip_id(flow, flow.response_ip_id, packet);
}

// A READ response with the highest PSN so far.
[[gnu::always_inline]] inline void accept_read_response(Context& context, Slot slot, Flow& flow,
                                                        const wire::Packet& packet, wire::OpcodeInfo info) {
  flow.next_response = wire::psn_add(packet.psn, 1);
  flow.set(Flow::kMidResponse, !info.ends_message());
  count_data(context, slot, flow, packet, info, flow.response_bytes);
}

// Any response of a connected transport.
void follow_response(Context& context, Slot slot, const wire::Packet& packet);

}  // namespace rocesniff::analysis
