#pragma once

#include <cstdint>

#include "rocesniff/analysis/transport/requester.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {

// The state machine of a flow's ACKs, NAKs and READ responses, which carry the PSNs of the other direction's requests.
class Responder : public FlowMachine {
 public:
  using FlowMachine::FlowMachine;

  // Any response.
  Arrival on_response(const wire::Packet& packet, const Sighting& sighting);
  // An ACK for something outstanding, or the next READ response.
  [[gnu::always_inline]] bool expects(const wire::Packet& packet, wire::OpcodeInfo info) const {
    return flow_.paired() && wire::is_ack(packet.syndrome) && peer()->outstanding().contains(packet.psn) &&
           (info.operation != wire::Operation::kReadResponse ||
            (packet.psn == flow_.next_response && flow_.has_answered_reads()));
  }
  [[gnu::always_inline]] void on_expected(const wire::Packet& packet, wire::OpcodeInfo info) {
    if (info.operation == wire::Operation::kReadResponse) on_next_read_response(packet, info);
    Requester(port_, flow_.peer).on_acknowledged(packet.psn);
    remember(packet);
  }
  // The same for the PSNs and times of a run of READ responses.
  void on_run(const Run& run, const SourceClock& clock) {
    flow_.response_psn = (run.next_psn - 1) & wire::kPsnMask;
    flow_.next_response = run.next_psn;
    flow_.response_time = clock.own_time(run.last_time);
    // The host's list of QPs may have parted it from its peer meanwhile.
    if (flow_.paired() && wire::psn_before(peer()->unacked_psn, run.next_psn)) peer()->unacked_psn = run.next_psn;
  }
  // And for a run of ACKs. It has not kept the time of each, so a request that it answers is not timed.
  void on_acks(std::uint32_t last_psn, Nanos last_time);

 private:
  [[gnu::always_inline]] void on_next_read_response(const wire::Packet& packet, wire::OpcodeInfo info) {
    flow_.next_response = wire::psn_add(packet.psn, 1);
    flow_.responder = info.ends_message() ? ResponderState::kBetweenReads : ResponderState::kInRead;
    count_data(packet, info, flow_.response_bytes);
  }
  [[gnu::always_inline]] void remember(const wire::Packet& packet) {
    flow_.responder = std::max(flow_.responder, ResponderState::kAcknowledging);
    flow_.response_time = now();
    flow_.response_psn = packet.psn;
    flow_.syndrome = packet.syndrome;
  }

  bool asked_again_since(Nanos time) const;
  Reason reason_to_repeat(const wire::Packet& packet, Nanos age) const;
  const Reads* reads() const { return flow_.paired() && peer_cold().reads ? &*peer_cold().reads : nullptr; }
  Arrival on_read_response(const wire::Packet& packet, const Sighting& sighting);
  void start_read_responses(std::uint32_t psn);
  void note_jump(const wire::Packet& packet);
  void note_repeat_without_requests(const wire::Packet& packet, Repeat repeat);
  void on_nak(const wire::Packet& packet, bool followed);
};

}  // namespace rocesniff::analysis
