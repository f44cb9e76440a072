#pragma once

#include "rocesniff/analysis/follow/messages.h"

// Follows the PSNs of a flow's requests.
namespace rocesniff::analysis {

// Latency is timed on a clock of 32 bits, which wraps after 68 s.
inline constexpr int kProbeClockShift = 4;
inline std::uint32_t probe_clock(Nanos time) { return static_cast<std::uint32_t>(time >> kProbeClockShift); }

// A request with the highest PSN so far, which takes `psns` of them.
[[gnu::always_inline]] inline void accept_request(Context& context, Slot slot, Flow& flow, const wire::Packet& packet,
                                                  wire::OpcodeInfo info, std::uint32_t psns = 1) {
  flow.next_psn = wire::psn_add(packet.psn, psns);
  flow.request_time = context.now;
  remember_ip_id(flow, flow.request_ip_id, packet);
  flow.clear(Flow::kToldQuiet | Flow::kAwaiting);
  const bool asks = packet.has(wire::Packet::kAckRequested);
  const bool needs_response = info.operation > wire::Operation::kWrite;
  if (asks || needs_response || (info.ends_message() && !flow.has(Flow::kAsksForAcks))) {
    flow.set(Flow::kAwaiting | (asks ? Flow::kAsksForAcks : 0));
    // One request at a time is timed. A capture may show an ACK before its request, and then there is nothing to time.
    if (!flow.has(Flow::kProbing) && !wire::psn_before(packet.psn, flow.unacked_psn)) {
      flow.set(Flow::kProbing);
      flow.probe_psn = packet.psn;
      flow.probe_clock = probe_clock(context.now);
    }
    if (!flow.paired()) [[unlikely]]
      context.unpaired.note_request(slot, packet.psn);
  }
  if (info.operation != wire::Operation::kReadRequest)
    count_data(context, slot, flow, packet, info, flow.message_bytes);
}

// Any request of a connected transport.
void follow_request(Context& context, Slot slot, const wire::Packet& packet);
// Keeps a flow's old PSNs comparable with its new ones. Needed every few thousand packets.
void keep_psns_close(Context& context, Slot slot);

}  // namespace rocesniff::analysis
