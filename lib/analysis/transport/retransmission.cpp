// A request with an old PSN: a copy, a late packet or a retransmission, and what made the sender go back.

#include "rocesniff/analysis/transport/requester.h"
#include "rocesniff/analysis/transport/retry_timer.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {
namespace {

// With no answers in sight, a step back over fewer PSNs may be a copy that the duplicate filter no longer knew.
constexpr std::int32_t kLeastRewind = 4;

}  // namespace

Arrival Requester::step_back(const wire::Packet& packet, const Sighting& sighting) {
  const PsnRange psns{packet.psn, wire::psn_add(packet.psn, psns_taken(packet))};
  if (!flow_.paired()) adopt_stray_nak(packet.psn);
  const bool alike = sighting.kind == Sighting::Kind::kAlike;
  if (alike ? is_copy(sighting, reason_to_repeat(packet, psns, sighting.age)) : is_copy_of_missed(packet))
    return Arrival::kCopy;
  if (takes_psn_of_read(packet)) {
    emit(&Listener::on_psn_reused, packet.psn);
    count_stray_data(packet);
    return Arrival::kNew;
  }

  Recovery& known = recovery();
  const Nanos silence = elapsed(flow_.request_time, now());
  const bool fills_hole = view().misses_request(packet.psn) || cold().is_before_start(packet.psn);
  const Step step = classify(packet.psn, fills_hole);
  // A packet from before the capture began proves no loss, unless a NAK asked for it.
  const bool merely_earlier = cold().is_before_start(packet.psn) && known.nak.psn != packet.psn;
  const Where where = merely_earlier ? Where::kUnknown : where_lost(packet.psn);
  const bool first_time = fill(psns);
  const bool new_read = is_read(packet) && is_new_read(packet);
  const Repeat repeat = first_time && !alike ? Repeat::kNoCopy : repeat_of(sighting);

  switch (step) {
    case Step::kLate: note_late(psns); break;
    case Step::kSameRound: note_skip(packet.psn); break;
    case Step::kRewind: rewind(packet, packet.psn, silence, where, repeat); break;
    case Step::kRewindToLate:
      known.late -= known.late_in_a_row;
      rewind(packet, known.late_psns.begin, known.silence_before_late, Where::kBeforeCapture, repeat);
      break;
  }
  if (step != Step::kLate) {
    known.late_in_a_row = 0;
    const bool overtaken =
        step == Step::kSameRound && (known.cursor == kNoPsn || wire::psn_before(packet.psn, known.cursor));
    if (!overtaken) known.cursor = wire::psn_before(psns.end, flow_.next_psn) ? psns.end : kNoPsn;
    if (packet.psn == known.nak.psn) known.nak = {};
    RetryTimer(port_, slot_).on_retransmission(packet);
  }
  RequesterState next = state_between_rounds();
  if (next != RequesterState::kAwaitingRetransmit && next != RequesterState::kRnrWait && known.cursor != kNoPsn)
    next = RequesterState::kRetransmitting;
  enter(step == Step::kLate && next == RequesterState::kInOrder ? RequesterState::kFillingHoles : next);
  flow_.request_time = now();
  flow_.told_quiet = false;
  flow_.needs_review = true;
  first_time || new_read ? count_stray_data(packet) : count_resent();
  return first_time || new_read ? Arrival::kNew : Arrival::kResent;
}

Requester::Step Requester::classify(std::uint32_t psn, bool fills_hole) const {
  using enum RequesterState;
  const Recovery& known = recovery();
  const Nanos silence = elapsed(flow_.request_time, now());
  const bool prompt = silence_both_ways() < reaction_time();
  const bool goes_on = known.cursor != kNoPsn && !wire::psn_before(psn, known.cursor) &&
                       (prompt || (psn == known.cursor && silence < kLongestPause));
  if (cold().transport == wire::Transport::kUc) return fills_hole ? Step::kLate : Step::kSameRound;
  if (psn == known.nak.psn) return Step::kRewind;

  switch (state()) {
    case kAwaitingRetransmit:
    case kRnrWait:
      // Packets that were on their way when the NAK was sent still arrive.
      if (goes_on) return Step::kSameRound;
      return fills_hole && prompt && wire::psn_before(known.nak.psn, psn) ? Step::kLate : Step::kRewind;
    case kRetransmitting:
      if (goes_on) return Step::kSameRound;
      return fills_hole && prompt ? Step::kLate : Step::kRewind;
    case kUnknown:
      if (goes_on) return Step::kSameRound;
      [[fallthrough]];
    case kFillingHoles:
      // A repeat right behind the late packets shows that they began a round of retransmissions.
      if (!fills_hole && known.late_in_a_row > 0 && psn == known.late_psns.end) return Step::kRewindToLate;
      [[fallthrough]];
    case kInOrder: {
      // A responder that answers, and has not asked for a missing packet, is content to wait for it.
      const bool content = view().sees_answers() && !known.wait && !known.retries && silence < kLongestDetour &&
                           view().misses_request(psn) && !cold().request_holes->doubtful(psn);
      return fills_hole && (prompt || content) ? Step::kLate : Step::kRewind;
    }
    case kRetrying: return fills_hole && prompt ? Step::kLate : Step::kRewind;
    case kIdle: break;
  }
  return Step::kRewind;
}

// At the edge of a gap in the capture, only the later copy of a packet is there.
bool Requester::is_copy_of_missed(const wire::Packet& packet) const {
  return port_.counts.duplicates > 0 && elapsed(cold().uncaptured_time, now()) < kMostMirrorDelay &&
         wire::psn_before(packet.psn, flow_.unacked_psn) && !cold().went_back_since(cold().uncaptured_time);
}

Requester::Reason Requester::reason_to_repeat(const wire::Packet& packet, PsnRange psns, Nanos age) const {
  const Recovery none;
  const Recovery& known = cold().recovery ? recovery() : none;
  // A READ is asked again with no NAK, but only after a later response.
  const bool answered_since =
      flow_.paired() && peer()->response_time > now() - age && wire::psn_before(packet.psn, peer()->response_psn);
  const bool goes_on = known.cursor != kNoPsn && !wire::psn_before(packet.psn, known.cursor);
  const bool follows_late = known.late_in_a_row > 0 && packet.psn == known.late_psns.end;
  if (packet.psn == known.nak.psn || goes_on ||
      (is_read(packet) && answered_since && view().peer()->misses_response(packet.psn))) {
    return Reason::kSeen;
  }
  // Where packets are known to be lost, the cause may have been lost too.
  if (known.nak || known.rewind_time != kNever || follows_late) return Reason::kMayBeUnseen;
  if (is_read(packet)) return answered_since ? Reason::kMayBeUnseen : Reason::kNone;
  // So may the READ that began this round.
  if (cold().reads && flow_.paired() && std::abs(wire::psn_diff(packet.psn, peer()->next_response)) < kUsualFlight)
    return Reason::kMayBeUnseen;
  // A retransmission this prompt follows a NAK, which would have been seen with the other answers.
  const bool nak_would_show = view().sees_answers() && state() != RequesterState::kUnknown && !flow_.key.is_dc();
  const std::uint32_t past_last = known.late_in_a_row > 0 ? known.late_psns.end : flow_.next_psn;
  return nak_would_show || psns.end == past_last ? Reason::kNone : Reason::kMayBeUnseen;
}

bool Requester::takes_psn_of_read(const wire::Packet& packet) const {
  if (!cold().reads || cold().mtu == 0 || is_read(packet) || packet.icrc == wire::Icrc::kBad) return false;
  const PsnRange last = cold().reads->last;
  return last.end == flow_.next_psn && last.contains(packet.psn) && packet.psn != last.begin;
}

// Says whether the PSNs are seen for the first time.
bool Requester::fill(PsnRange psns) {
  if (!cold().is_before_start(psns.begin)) return fill_hole(cold().request_holes, psns);
  // From before the capture began, or the stream's very first packet was lost or overtaken.
  if (wire::psn_before(psns.end, cold().first_psn))
    open_hole(cold().request_holes, {psns.end, cold().first_psn}, false, now());
  cold().first_psn = psns.begin;
  if (!view().sees_answers()) flow_.unacked_psn = psns.begin;
  return true;
}

// A READ for the rest of an earlier one has a PSN that no request has had.
bool Requester::is_new_read(const wire::Packet& packet) {
  Reads& reads = port_.flows.reads.ensure(cold().reads);
  if (!reads.never_had(packet.psn)) return false;
  if (reads.count == 0) reads.last = {packet.psn, packet.psn};
  reads.add(packet.psn);
  return true;
}

void Requester::note_late(PsnRange psns) {
  Recovery& known = recovery();
  if (known.late_in_a_row == 0 || psns.begin != known.late_psns.end) {
    known.late_in_a_row = 0;
    known.late_psns.begin = psns.begin;
    known.silence_before_late = elapsed(flow_.request_time, now());
  }
  known.late_psns.end = psns.end;
  if (known.late++ == 0) {
    known.late_frame = timeline().frame;
    known.first_late_time = now();
  }
  ++known.late_in_a_row;
  known.late_time = now();
  review_soon();
}

void Requester::note_skip(std::uint32_t psn) {
  Recovery& known = recovery();
  const bool settled = known.skipped.empty() || !wire::psn_before(flow_.unacked_psn, known.skipped.end);
  if (settled && known.cursor != kNoPsn && wire::psn_before(known.cursor, psn)) known.skipped = {known.cursor, psn};
}

// The sender has gone back to `psn`. This finds out what made it.
void Requester::rewind(const wire::Packet& packet, std::uint32_t psn, Nanos silence, Where where, Repeat repeat) {
  const bool new_ip_id = repeat == Repeat::kNewIpId;
  Recovery& known = recovery();
  const PendingNak nak = known.nak;
  const bool by_nak = nak_explains_rewind();
  // New requests may fill the silence while the oldest waits for its answer.
  const bool oldest_waits =
      flow_.timing && view().sees_answers() && psn == flow_.unacked_psn && state() != RequesterState::kUnknown;
  const Nanos waited =
      std::max(silence, oldest_waits ? std::min(timed_for(), elapsed(peer()->response_time, now())) : 0);
  Retransmit event{.psn = psn, .where = where, .needs_receive = needs_receive(packet)};
  emit(&Listener::on_trouble);

  if (by_nak) {
    event.trigger = wire::is_rnr_nak(nak.syndrome) ? Retransmit::Trigger::kRnrNak : Retransmit::Trigger::kSequenceNak;
    event.delay = elapsed(nak.time, now());
    event.prompt = event.delay < reaction_time();
    emit(&Listener::on_retransmit, event);
  } else if (emit_implied_nak(packet, repeat)) {
    // A READ needs no NAK.
  } else if (timer_ran_out(psn, waited, new_ip_id)) {
    RetryTimer(port_, slot_)
        .on_timeout(packet, psn, waited, where == Where::kBeforeCapture, state() == RequesterState::kUnknown);
  } else if (elapsed(known.rewind_time, now()) < reaction_time() &&
             (known.skipped.contains(psn) || cold().hosts->sprays)) {
    return;  // A retransmission of this round that was overtaken.
  } else if (repeat != Repeat::kLikeCopy &&
             (where == Where::kBeforeCapture ||
              (cold().counts.duplicates == 0 && (!view().sees_answers() || flow_.outstanding().contains(psn)) &&
               (new_ip_id || wire::psn_diff(flow_.next_psn, psn) >= kLeastRewind)))) {
    event.may_be_copy = repeat == Repeat::kMayBeCopy;
    event.trigger = Retransmit::Trigger::kUnseenNak;
    emit(&Listener::on_retransmit, event);
  }
  flow_.timing = false;
  known.skipped = by_nak && wire::psn_before(nak.psn, psn) ? PsnRange{nak.psn, psn} : PsnRange{};
  // With selective repeat, an earlier NAK has been served and the latest still stands.
  if (!by_nak || !wire::psn_before(psn, nak.psn)) known.nak = {};
  known.rewind_time = cold().hosts->rewind_time = now();
  known.rewind_psn = psn;
  known.late_psns = {};
  // No ACK will be matched to a flow that is not paired.
  if (!flow_.paired()) end_wait(Recovered::How::kAcknowledged, now());
}

// A NAK may be lost on its way, or ignored, and then the timer does its work after all.
bool Requester::nak_explains_rewind() const {
  const PendingNak& nak = recovery().nak;
  if (!nak) return false;
  const Nanos patience = port_.timers.slowest_nak_reaction;
  const Nanos age = elapsed(nak.time, now());
  // A timer may run up to four times as long as it was set to.
  if (wire::is_rnr_nak(nak.syndrome))
    return age < 4 * wire::rnr_wait(nak.syndrome) + patience || nak.psn == flow_.unacked_psn;
  return age < patience || (state() == RequesterState::kAwaitingRetransmit && silence_both_ways() < patience);
}

// The requester of a READ or an atomic asks again when a later response shows that one is missing.
bool Requester::emit_implied_nak(const wire::Packet& packet, Repeat repeat) {
  if (wire::opcode_info(packet.opcode).operation <= wire::Operation::kWrite || !view().sees_answers() ||
      !wire::psn_before(wire::psn_add(packet.psn, 1), flow_.unacked_psn) || silence_both_ways() >= reaction_time()) {
    return false;
  }
  const FlowView responder(port_.flows, flow_.peer);
  Retransmit event{.trigger = Retransmit::Trigger::kImpliedNak, .psn = packet.psn};
  if (responder.misses_response(packet.psn)) {
    const Holes& holes = *peer_cold().response_holes;
    event.first_frame = holes.frame_of(packet.psn);
    if (!holes.announced(packet.psn)) event.where = Where::kBeforeCapture;
  } else if (repeat == Repeat::kLikeCopy) {
    return true;
  } else if (peer()->has_answered_reads()) {
    event.may_be_copy = repeat == Repeat::kMayBeCopy;
    // Part of a round of repeated responses may have been lost again: seen once, but not this time.
    const bool seen =
        wire::psn_before(packet.psn, peer()->next_response) && !peer_cold().responses_skipped.contains(packet.psn);
    event.where = seen ? Where::kAfterCapture : Where::kBeforeCapture;
  }
  if (event.where == Where::kBeforeCapture) peer_cold().hosts->arrival_loss_time = now();
  port_.listeners.emit(&Listener::on_retransmit, responder, event);
  return true;
}

bool Requester::timer_ran_out(std::uint32_t psn, Nanos waited, bool new_ip_id) const {
  const Recovery& known = recovery();
  const Nanos usual_answer = view().sees_answers() ? peer()->latency.mean() : 0;
  Nanos least = port_.timers.shortest_timeout;
  // A timer may be set shorter still. That is believed of a packet that is surely no copy, where answers are quick.
  if (new_ip_id && usual_answer > 0) least = std::clamp(4 * usual_answer, least / 8, least);

  if (known.retries && known.retries.psns.begin == psn) return elapsed(known.rewind_time, now()) >= least;
  if (view().sees_answers()) return waited >= least;
  // With no answers in sight, a short wait may as well be a slow sender's way to a NAK that was not seen.
  const bool nothing_got_through = !cold().past_start && psn == cold().first_psn && flow_.packets < kPsnWindow;
  return waited >= (nothing_got_through || known.rewind_psn == psn ? least : kLongestPause / 2);
}

}  // namespace rocesniff::analysis
