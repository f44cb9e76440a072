#include "rocesniff/analysis/transport/responder.h"

#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {
namespace {

// The responses to a round of retransmissions come well within this.
constexpr Nanos kRoundLasts = kSecond;

}  // namespace

Arrival Responder::on_response(const wire::Packet& packet, const Sighting& sighting) {
  if (sighting.kind == Sighting::Kind::kAlike && is_copy(sighting, reason_to_repeat(packet, sighting.age)))
    return Arrival::kCopy;
  const bool read = wire::opcode_info(packet.opcode).operation == wire::Operation::kReadResponse;
  const Arrival arrival = read ? on_read_response(packet, sighting) : Arrival::kNew;

  if (!flow_.paired()) cold().hosts->stray_answer_time = now();
  const bool followed = flow_.paired() && Requester(port_, flow_.peer).within_reach(packet.psn);
  if (packet.has(wire::Packet::kHasAeth) && !wire::is_ack(packet.syndrome)) {
    on_nak(packet, followed);
  } else if (followed) {
    Requester(port_, flow_.peer).on_acknowledged(packet.psn);
  }
  remember(packet);
  return arrival;
}

void Responder::on_acks(std::uint32_t last_psn, Nanos last_time) {
  flow_.response_psn = last_psn;
  flow_.response_time = last_time;
  if (!flow_.paired() || !Requester(port_, flow_.peer).within_reach(last_psn)) return;
  if (!wire::psn_before(last_psn, peer()->timed_psn)) peer()->timing = false;
  Requester(port_, flow_.peer).on_acknowledged(last_psn);
}

bool Responder::asked_again_since(Nanos time) const {
  if (flow_.paired()) return peer_cold().went_back_since(time);
  return cold().hosts->reverse->rewind_time >= time;
}

// A responder repeats itself only when it is asked again.
Responder::Reason Responder::reason_to_repeat(const wire::Packet& packet, Nanos age) const {
  if (asked_again_since(now() - age)) return Reason::kSeen;
  const bool read = wire::opcode_info(packet.opcode).operation == wire::Operation::kReadResponse;
  if (read && !flow_.paired()) {
    if (packet.psn == flow_.response_psn) return Reason::kNone;
    const bool goes_on = wire::psn_before(flow_.response_psn, packet.psn);
    return goes_on && cold().repeating_responses ? Reason::kSeen : Reason::kMayBeUnseen;
  }
  // Each duplicate request may draw an ACK of its own, all alike.
  return (read || wire::is_ack(packet.syndrome)) && asked_again_since(now() - kRoundLasts) ? Reason::kSeen
                                                                                           : Reason::kNone;
}

Arrival Responder::on_read_response(const wire::Packet& packet, const Sighting& sighting) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  const std::int32_t ahead = wire::psn_diff(packet.psn, flow_.next_response);
  const bool asked_again = asked_again_since(now() - kRoundLasts);
  // Other operations may have used up any number of PSNs since the last READ.
  const bool newly_asked = ahead < 0 && flow_.paired() && peer()->outstanding().contains(packet.psn) &&
                           wire::psn_before(peer()->next_psn, wire::psn_add(flow_.next_response, -1)) && !asked_again;
  if (!flow_.has_answered_reads() || ahead < -kPsnMemory || newly_asked ||
      (ahead != 0 && flow_.response_time <= timeline().restart_time)) {
    start_read_responses(packet.psn);
  }
  if (!wire::psn_before(packet.psn, flow_.next_response)) {
    if (packet.psn != flow_.next_response) note_jump(packet);
    on_next_read_response(packet, info);
    return Arrival::kNew;
  }

  if (!wire::psn_before(flow_.response_psn, packet.psn)) {
    cold().responses_skipped = {};
    cold().repeating_responses = false;
  } else if (cold().responses_skipped.empty()) {
    cold().responses_skipped = {wire::psn_add(flow_.response_psn, 1), packet.psn};
  }
  if (!fill_hole(cold().response_holes, PsnRange::only(packet.psn))) {
    emit(&Listener::on_trouble);
    count_resent();
    if (!flow_.paired()) note_repeat_without_requests(packet, repeat_of(sighting));
    return Arrival::kResent;
  }
  count_stray_data(packet);
  // A hole may span the PSNs of other operations, which the end of a response now shows.
  const std::uint32_t next = wire::psn_add(packet.psn, 1);
  if (info.ends_message() && reads() != nullptr && reads()->reach_back_to(next)) {
    const PsnRange others{next, reads()->first_in({next, flow_.next_response})};
    if (!others.empty()) fill_hole(cold().response_holes, others);
  }
  if (flow_.paired() && !asked_again) {
    ++cold().counts.reordered;
    emit(&Listener::on_reordered, Reordered{1, timeline().frame, now(), now()});
  }
  return Arrival::kNew;
}

// The first response that is seen may be a middle one, or answer a later READ than the first.
void Responder::start_read_responses(std::uint32_t psn) {
  abandon_holes(cold().response_holes);
  flow_.next_response = psn;
  if (!flow_.has_answered_reads()) {
    const PsnRange earlier{wire::psn_add(psn, -kPsnWindow / 16), psn};
    if (reads() != nullptr) flow_.next_response = reads()->first_in(earlier);
    if (reads() == nullptr) open_hole(cold().response_holes, earlier, false, now());
  }
  flow_.response_bytes = Flow::kSizeUnknown;
  flow_.responder = ResponderState::kBetweenReads;
}

// Between two READs the PSNs may belong to other operations, so a jump is not always a gap.
void Responder::note_jump(const wire::Packet& packet) {
  const bool in_read = flow_.responder == ResponderState::kInRead;
  PsnRange missing{flow_.next_response, packet.psn};
  bool certain = in_read || !wire::opcode_info(packet.opcode).starts_message();
  flow_.response_bytes = Flow::kSizeUnknown;
  if (reads() != nullptr && !in_read && reads()->reach_back_to(missing.begin)) {
    const PsnRange unanswered{reads()->first_in(missing), packet.psn};
    if (unanswered.empty() && !certain) return;
    if (!unanswered.empty()) missing = unanswered;
    certain = true;
  }
  // What the requests' own gap has counted is not counted again.
  if (missing.size() > kPsnWindow) certain = certain && !flow_.paired();
  open_hole(cold().response_holes, missing, certain, flow_.packets == 0 ? now() : flow_.last_time);
}

// With no requests in sight, a round of repeated responses is the only sign that the READ was asked again.
void Responder::note_repeat_without_requests(const wire::Packet& packet, Repeat repeat) {
  if (repeat == Repeat::kLikeCopy) return;
  if (std::exchange(cold().repeating_responses, true) || cold().counts.duplicates > 0) return;
  const bool after_hole = wire::psn_before(flow_.response_psn, packet.psn);
  if (!after_hole && wire::psn_diff(flow_.next_response, packet.psn) < 2) return;
  emit(&Listener::on_retransmit, Retransmit{.trigger = Retransmit::Trigger::kImpliedNak,
                                            .psn = packet.psn,
                                            .where = after_hole ? Where::kBeforeCapture : Where::kAfterCapture,
                                            .may_be_copy = repeat == Repeat::kMayBeCopy});
}

void Responder::on_nak(const wire::Packet& packet, bool followed) {
  const FlowView requester = view().answered();
  const auto keep_for_requester = [&] {
    port_.stray_naks.add({flow_.key.dst, flow_.key.src, packet.psn, flow_.key.segment}) = {now(), packet.psn,
                                                                                           packet.syndrome};
  };
  emit(&Listener::on_trouble);
  if (followed) Requester(port_, flow_.peer).on_any_nak(packet.psn);

  if (wire::is_rnr_nak(packet.syndrome)) {
    ++cold().counts.rnr_naks;
    ++port_.counts.rnr_naks;
    cold().last_nak_was_rnr = true;
    if (followed) return Requester(port_, flow_.peer).on_rnr_nak(packet.psn, packet.syndrome);
    keep_for_requester();
    port_.listeners.emit(&Listener::on_rnr_nak, requester, RnrNak{packet.psn, wire::rnr_wait(packet.syndrome)});
  } else if (wire::is_sequence_nak(packet.syndrome)) {
    ++cold().counts.seq_naks;
    ++port_.counts.seq_naks;
    // After an RNR NAK the packets in flight are out of sequence, though nothing was lost.
    if (cold().last_nak_was_rnr && flow_.response_psn == packet.psn && !wire::is_ack(flow_.syndrome)) return;
    cold().last_nak_was_rnr = false;
    if (followed) return Requester(port_, flow_.peer).on_sequence_nak(packet.psn);
    keep_for_requester();
    port_.listeners.emit(&Listener::on_sequence_nak, requester, SequenceNak{.psn = packet.psn});
  } else if (wire::is_fatal_nak(packet.syndrome)) {
    ++cold().counts.fatal_naks;
    ++port_.counts.fatal_naks;
    // Requests that are in flight when a connection is taken down may well be refused.
    if (cold().state == ConnectionState::kClosed) return;
    cold().state = ConnectionState::kFailed;
    const auto request = followed ? port_.requests.find(flow_.peer, packet.psn) : std::nullopt;
    port_.listeners.emit(&Listener::on_fatal_nak, requester, FatalNak{packet.psn, packet.syndrome, request});
  }
}

}  // namespace rocesniff::analysis
