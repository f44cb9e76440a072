#include "rocesniff/analysis/transport/requester.h"

#include "rocesniff/analysis/transport/retry_timer.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {
namespace {

using enum RequesterState;

// The least and the greatest path MTU that the specification has.
constexpr std::uint32_t kSmallestMtu = 256;
constexpr std::uint32_t kLargestMtu = 4096;
// One QP at 400 Gb/s goes through all 2^24 PSNs in 0.37 s, at a path MTU of 1,024.
constexpr Nanos kQuickestWrap = 300 * kMillisecond;
// Soft-RoCE under load pauses for tens of milliseconds between two packets, and a card for far less.
constexpr Nanos kLongestPause = 50 * kMillisecond;
// With no answers in sight, a step back over fewer PSNs may be a copy that the duplicate filter no longer knew.
constexpr std::int32_t kLeastRewind = 4;
// Until a flow has sent so many, its first copy may be yet to come.
constexpr std::uint64_t kFewPackets = 16;

bool is_read(const wire::Packet& packet) {
  return wire::opcode_info(packet.opcode).operation == wire::Operation::kReadRequest;
}

}  // namespace

// ---- States

RequesterState Requester::state() const {
  const Nanos nak_time = cold().recovery ? cold().recovery->nak.time : kNever;
  const bool gap = flow_.has_requested() && timeline().missed_frames_since(std::max(flow_.request_time, nak_time));
  return gap ? kUnknown : flow_.requester;
}

void Requester::enter(RequesterState state) {
  flow_.requester = state;
  flow_.predictable = state == kInOrder && !(cold().reads && cold().reads->open);
}

RequesterState Requester::state_between_rounds() const {
  if (!cold().recovery) return kInOrder;
  const Recovery& known = recovery();
  if (known.nak && !wire::psn_before(known.nak.psn, flow_.unacked_psn))
    return wire::is_rnr_nak(known.nak.syndrome) ? kRnrWait : kAwaitingRetransmit;
  return known.retries && !known.retries.recovered() ? kRetrying : kInOrder;
}

// ---- Requests

Arrival Requester::on_request(const wire::Frame& frame, const wire::Packet& packet, const Sighting& sighting) {
  if (cold().reads && cold().reads->open) settle_read(packet);
  if (!flow_.has_requested() || (packet.psn != flow_.next_psn && lost_track(packet))) start(packet);
  if (wire::psn_before(packet.psn, flow_.next_psn)) return step_back(packet, sighting);
  advance(frame, packet);
  return Arrival::kNew;
}

void Requester::start(const wire::Packet& packet) {
  if (flow_.has_requested()) {
    review(true);
    abandon_holes(cold().request_holes);
    cold().past_start = true;
    port_.flows.reads.give_back(cold().reads);
    port_.flows.recoveries.give_back(cold().recovery);
  } else {
    cold().first_psn = packet.psn;
    if (cold().class_frame == 0) cold().class_frame = timeline().frame;
  }
  flow_.timing = flow_.recovering = false;
  flow_.next_psn = flow_.unacked_psn = packet.psn;
  flow_.message_bytes = Flow::kSizeUnknown;
  if (view().sees_answers() && peer()->response_psn == packet.psn) flow_.unacked_psn = wire::psn_add(packet.psn, 1);
  enter(kInOrder);
}

// Whether the PSNs must be learnt afresh.
bool Requester::lost_track(const wire::Packet& packet) {
  if (flow_.request_time <= timeline().restart_time) return true;
  if (flow_.outstanding().contains(packet.psn)) return false;
  // A DC initiator has been to other targets meanwhile.
  if (wire::opcode_info(packet.opcode).operation == wire::Operation::kResync) return true;
  const std::int32_t ahead = wire::psn_diff(packet.psn, flow_.next_psn);
  const Nanos silence = elapsed(flow_.request_time, now());
  const bool may_have_wrapped = state() == kUnknown && flow_.packets > kPsnWindow && silence > kQuickestWrap;
  if (ahead >= (may_have_wrapped ? 0 : -kPsnWindow)) return false;

  // It is so far ahead that it seems behind.
  const std::uint32_t skipped = PsnRange{flow_.next_psn, packet.psn}.size();
  const auto proof = state() == kUnknown ? CaptureGap::Proof::kAnnounced : CaptureGap::Proof::kNeverResent;
  if (ahead < -kPsnWindow && silence > kQuickestWrap / 2)
    count_uncaptured({proof, flow_.request_time, now(), skipped, timeline().frame});
  return true;
}

// A READ takes a PSN for each packet of its response. While the MTU is unknown, this is the least that it may take.
std::uint32_t Requester::psns_taken(const wire::Packet& packet) const {
  if (!is_read(packet) || !packet.has(wire::Packet::kHasReth)) return 1;
  const std::uint32_t psns = wire::packets_in_message(packet.dma_length, cold().mtu != 0 ? cold().mtu : kLargestMtu);
  return std::min(psns, wire::kPsnMask / 2);
}

// Decides how many PSNs the last READ took, now that the next request has come.
void Requester::settle_read(const wire::Packet& packet) {
  Reads& reads = *cold().reads;
  const bool length_known = reads.last_length != Flow::kSizeUnknown;
  const std::uint32_t mtu = cold().mtu != 0 ? cold().mtu : kSmallestMtu;
  const std::uint32_t most = length_known ? wire::packets_in_message(reads.last_length, mtu) : kPsnWindow;
  const std::uint32_t furthest = wire::psn_add(reads.last.begin, std::min(most, wire::kPsnMask / 2));
  if (length_known && cold().mtu != 0) {
    if (wire::psn_before(flow_.next_psn, furthest)) flow_.next_psn = furthest;
  } else if (wire::psn_before(packet.psn, flow_.next_psn)) {
    return;
  } else {
    // With a larger MTU, some of these PSNs belong to requests that have yet to come.
    const PsnRange doubtful{flow_.next_psn, wire::psn_before(furthest, packet.psn) ? furthest : packet.psn};
    if (!doubtful.empty()) open_hole(cold().request_holes, doubtful, false, flow_.request_time);
    flow_.recovering |= !doubtful.empty();
    flow_.next_psn = doubtful.end;
  }
  reads.last.end = flow_.next_psn;
  reads.open = false;
}

void Requester::advance(const wire::Frame& frame, const wire::Packet& packet) {
  if (cold().recovery) {
    if (recovery().cursor != kNoPsn) note_skip(flow_.next_psn);
    recovery().cursor = kNoPsn;
    recovery().late_in_a_row = 0;
  }
  if (packet.psn != flow_.next_psn) {
    open_hole(cold().request_holes, {flow_.next_psn, packet.psn}, true, flow_.request_time);
    flow_.recovering = true;
    flow_.message_bytes = Flow::kSizeUnknown;
  }
  on_next_request(frame, packet, wire::opcode_info(packet.opcode), psns_taken(packet));
  if (is_read(packet)) {
    Reads& reads = port_.flows.reads.ensure(cold().reads);
    reads.add(packet.psn);
    reads.last = {packet.psn, flow_.next_psn};
    reads.last_length = packet.has(wire::Packet::kHasReth) ? packet.dma_length : Flow::kSizeUnknown;
    reads.open = reads.last_length > kSmallestMtu && (cold().mtu == 0 || reads.last_length == Flow::kSizeUnknown);
  }
  keep_psns_close();
  enter(state_between_rounds());
}

Arrival Requester::step_back(const wire::Packet& packet, const Sighting& sighting) {
  const PsnRange psns{packet.psn, wire::psn_add(packet.psn, psns_taken(packet))};
  if (!flow_.paired()) adopt_stray_nak(packet.psn);
  if (is_copy(packet, psns, sighting)) return Arrival::kCopy;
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
  const bool new_ip_id = sighting.kind == Sighting::Kind::kFirst && !first_time;

  switch (step) {
    case Step::kLate: note_late(psns); break;
    case Step::kSameRound: note_skip(packet.psn); break;
    case Step::kRewind: rewind(packet, packet.psn, silence, where, new_ip_id); break;
    case Step::kRewindToLate:
      known.late -= known.late_in_a_row;
      rewind(packet, known.late_psns.begin, known.silence_before_late, Where::kBeforeCapture, new_ip_id);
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
  if (next != kAwaitingRetransmit && next != kRnrWait && known.cursor != kNoPsn) next = kRetransmitting;
  enter(step == Step::kLate && next == kInOrder ? kFillingHoles : next);
  flow_.request_time = now();
  flow_.told_quiet = false;
  flow_.needs_review = true;
  first_time || new_read ? count_stray_data(packet) : count_resent();
  return first_time || new_read ? Arrival::kNew : Arrival::kResent;
}

Requester::Step Requester::classify(std::uint32_t psn, bool fills_hole) const {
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

// Where the duplicate filter cannot tell a mirror's copy from a retransmission, the state can.
bool Requester::is_copy(const wire::Packet& packet, PsnRange psns, const Sighting& sighting) const {
  // At the edge of a gap in the capture, only the later copy of a packet is there.
  if (sighting.kind == Sighting::Kind::kFirst) {
    return port_.counts.duplicates > 0 && elapsed(cold().uncaptured_time, now()) < kMostMirrorDelay &&
           wire::psn_before(packet.psn, flow_.unacked_psn) && !went_back_since(cold().uncaptured_time);
  }
  const Recovery none;
  const Recovery& known = cold().recovery ? recovery() : none;
  // A READ is asked again with no NAK, but only after some response.
  const bool read_may_repeat = is_read(packet) && flow_.paired() && peer()->response_time > now() - sighting.age;
  // Each transmission shows twice, and on some hosts more often.
  if (cold().hosts->has_copies)
    return sighting.even || !(known.nak || read_may_repeat || went_back_since(now() - kMostMirrorDelay));
  if (packet.psn == known.nak.psn || packet.psn == known.cursor || went_back_since(now() - sighting.age)) return false;
  const bool first_packet = !cold().past_start && packet.psn == cold().first_psn;
  // A mirror shows itself from a flow's first packet on.
  const bool mirrored =
      first_packet || (flow_.packets < kFewPackets ? port_.counts.duplicates : cold().counts.duplicates) > 0;
  if (mirrored && cold().counts.resent == 0 && sighting.even && !read_may_repeat) return true;
  const std::uint32_t past_last = known.late_in_a_row > 0  ? known.late_psns.end
                                  : known.cursor != kNoPsn ? known.cursor
                                                           : flow_.next_psn;
  if (is_read(packet)) return !read_may_repeat;
  if (known.nak || (known.late_in_a_row > 0 && packet.psn == past_last)) return false;
  // A retransmission this prompt follows a NAK, which would have been seen with the other answers.
  const bool nak_would_show = view().sees_answers() && state() != kUnknown && !flow_.key.is_dc();
  return psns.end == past_last || nak_would_show;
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
void Requester::rewind(const wire::Packet& packet, std::uint32_t psn, Nanos silence, Where where, bool new_ip_id) {
  Recovery& known = recovery();
  const PendingNak nak = known.nak;
  const bool by_nak = nak_explains_rewind();
  // New requests may fill the silence while the oldest waits for its answer.
  const bool oldest_waits = flow_.timing && view().sees_answers() && psn == flow_.unacked_psn && state() != kUnknown;
  const Nanos waited =
      std::max(silence, oldest_waits ? std::min(timed_for(), elapsed(peer()->response_time, now())) : 0);
  Retransmit event{.psn = psn, .where = where, .needs_receive = needs_receive(packet)};
  emit(&Listener::on_trouble);

  if (by_nak) {
    event.trigger = wire::is_rnr_nak(nak.syndrome) ? Retransmit::Trigger::kRnrNak : Retransmit::Trigger::kSequenceNak;
    event.delay = elapsed(nak.time, now());
    event.prompt = event.delay < reaction_time();
    emit(&Listener::on_retransmit, event);
  } else if (emit_implied_nak(packet)) {
    // A READ needs no NAK.
  } else if (timer_ran_out(psn, waited, new_ip_id)) {
    RetryTimer(port_, slot_).on_timeout(packet, psn, waited, where == Where::kBeforeCapture, state() == kUnknown);
  } else if (elapsed(known.rewind_time, now()) < reaction_time() && known.skipped.contains(psn)) {
    return;  // A retransmission of this round that was overtaken.
  } else if (where == Where::kBeforeCapture ||
             (cold().counts.duplicates == 0 && (!view().sees_answers() || flow_.outstanding().contains(psn)) &&
              (new_ip_id || wire::psn_diff(flow_.next_psn, psn) >= kLeastRewind))) {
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
  return age < patience || (state() == kAwaitingRetransmit && silence_both_ways() < patience);
}

// The requester of a READ or an atomic asks again when a later response shows that one is missing.
bool Requester::emit_implied_nak(const wire::Packet& packet) {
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
  } else if (peer()->has_answered_reads()) {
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

// ---- Answers

void Requester::on_answer_while_recovering(std::uint32_t psn) {
  close_holes(cold().request_holes, flow_.unacked_psn, CaptureGap::Proof::kAcknowledged);
  flow_.recovering = static_cast<bool>(cold().request_holes);
  if (!cold().recovery) return;
  Recovery& known = recovery();
  RetryTimer(port_, slot_).on_answer(psn);
  if (known.wait && !wire::psn_before(psn, known.wait.psn)) end_wait(Recovered::How::kAcknowledged, now());
  flow_.recovering |= known.wait || known.retries || known.earlier;
  if (flow_.requester != kRetransmitting && flow_.requester != kFillingHoles)
    enter(known.cursor != kNoPsn && state_between_rounds() == kInOrder ? kRetransmitting : state_between_rounds());
}

void Requester::on_any_nak(std::uint32_t psn) {
  flow_.timing = false;
  if (wire::psn_before(flow_.unacked_psn, psn)) on_acknowledged(wire::psn_add(psn, -1));
  emit(&Listener::on_trouble);
}

void Requester::on_sequence_nak(std::uint32_t psn) {
  Recovery& known = recovery();
  SequenceNak event{.psn = psn, .where = where_lost(psn)};
  if (cold().bad_icrcs && cold().bad_icrcs->damaged_psn == psn) {
    event.reason = SequenceNak::Reason::kDamaged;
  } else if (known.late > 0 && known.late_psns.contains(psn)) {
    --known.late;
    known.late_in_a_row = 0;
    ++cold().counts.reordered;
    event.reason = SequenceNak::Reason::kOvertaken;
    event.first_frame = known.late_frame;
  } else if (view().misses_request(psn)) {
    event.first_frame = cold().request_holes->frame_of(psn);
  }
  const bool lost = event.reason == SequenceNak::Reason::kLost;
  if (lost && event.where == Where::kBeforeCapture) cold().hosts->arrival_loss_time = now();
  known.nak = {now(), psn, wire::kNakSequence};
  begin_wait({.since = now(), .psn = psn, .reason = lost ? NakWait::Reason::kSequenceNak : NakWait::Reason::kOther});
  emit(&Listener::on_sequence_nak, event);
}

void Requester::on_rnr_nak(std::uint32_t psn, std::uint8_t syndrome) {
  Recovery& known = recovery();
  const std::uint32_t earlier = known.wait.psn == psn ? known.wait.rnr_naks : 0;
  known.nak = {now(), psn, syndrome};
  begin_wait({now(), wire::rnr_wait(syndrome), psn, earlier + 1, NakWait::Reason::kRnrNak});
  emit(&Listener::on_rnr_nak, RnrNak{psn, wire::rnr_wait(syndrome)});
}

// A flow that is not paired learns of its NAK only now, by the PSN that it goes back to.
void Requester::adopt_stray_nak(std::uint32_t psn) {
  const PendingNak* nak = port_.stray_naks.find({flow_.key.src, flow_.key.dst, psn, flow_.key.segment});
  if (nak == nullptr || (recovery().rewind_psn == psn && went_back_since(nak->time))) return;
  if (elapsed(nak->time, now()) > 4 * wire::rnr_wait(wire::kRnrNak)) return;
  recovery().nak = *nak;
  const bool rnr = wire::is_rnr_nak(nak->syndrome);
  begin_wait(
      {.since = nak->time, .psn = psn, .reason = rnr ? NakWait::Reason::kRnrNak : NakWait::Reason::kSequenceNak});
}

void Requester::begin_wait(const NakWait& wait) {
  end_wait(Recovered::How::kNakAgain, now());
  recovery().wait = wait;
  flow_.recovering = flow_.needs_review = true;
  enter(wait.reason == NakWait::Reason::kRnrNak ? kRnrWait : kAwaitingRetransmit);
}

void Requester::end_wait(Recovered::How how, Nanos until) {
  const NakWait wait = std::exchange(recovery().wait, {});
  if (wait)
    emit(&Listener::on_recovered, Recovered{how, wait, until, RetryTimer(port_, slot_).charge(wait.since, until)});
}

void Requester::on_disconnect() {
  if (cold().recovery) end_wait(Recovered::How::kDisconnected, now());
}

bool Requester::within_reach(std::uint32_t psn) const {
  return flow_.has_requested() && wire::psn_diff(psn, flow_.next_psn) < kPsnWindow &&
         wire::psn_diff(psn, flow_.unacked_psn) > -kPsnWindow;
}

Where Requester::where_lost(std::uint32_t psn) const {
  if (view().misses_request(psn)) {
    // In the midst of what the capture says that it dropped, a packet may have come or not.
    const bool dropped = cold().request_holes->announced(psn) && view().misses_request(wire::psn_add(psn, -1));
    return dropped ? Where::kUnknown : Where::kBeforeCapture;
  }
  if (!wire::psn_before(psn, flow_.next_psn)) return Where::kUnknown;
  return cold().is_before_start(psn) || recovery().skipped.contains(psn) ? Where::kBeforeCapture : Where::kAfterCapture;
}

// How long a sender may take to act on what it has received. A card takes microseconds and an emulated stack
// milliseconds, and the latency of its answers tells which this is.
Nanos Requester::reaction_time() const {
  if (!flow_.paired() || peer()->latency.samples == 0) return kLongestPause;
  return std::clamp(100 * peer()->latency.mean(), kMillisecond, kLongestPause);
}

Nanos Requester::silence_both_ways() const {
  return elapsed(std::max(flow_.request_time, flow_.paired() ? peer()->response_time : kNever), now());
}

// ---- Upkeep

void Requester::keep_psns_close() {
  if (!flow_.has_requested()) return;
  const auto is_far = [this](std::uint32_t psn) { return std::abs(wire::psn_diff(psn, flow_.next_psn)) > kPsnMemory; };
  if (is_far(cold().first_psn)) cold().past_start = true;
  if (is_far(flow_.timed_psn)) flow_.timing = false;
  if (is_far(flow_.unacked_psn)) flow_.unacked_psn = wire::psn_add(flow_.next_psn, -kPsnMemory);
  if (cold().reads && is_far(cold().reads->last.end)) port_.flows.reads.give_back(cold().reads);
  if (cold().request_holes && is_far(cold().request_holes->psns.span().end)) abandon_holes(cold().request_holes);
}

void Requester::review(bool finishing) {
  // An answer to a request that never showed is the only trace of a gap at a flow's end.
  if (flow_.has_requested() && wire::psn_before(flow_.next_psn, flow_.unacked_psn) && view().sees_answers())
    emit(&Listener::on_capture_gap, CaptureGap{.from = flow_.request_time, .to = peer()->response_time});
  if (!cold().recovery) return;
  Recovery& known = recovery();
  if (known.late > 0) {
    cold().counts.reordered += known.late;
    emit(&Listener::on_reordered, Reordered{known.late, known.late_frame, known.first_late_time, known.late_time});
    known.late = known.late_in_a_row = 0;
  }
  RetryTimer(port_, slot_).review(finishing);

  const Nanos last_heard = std::max(flow_.request_time, flow_.paired() ? peer()->response_time : kNever);
  const bool gave_up = elapsed(last_heard, now()) > 4 * known.wait.asked + kLongReview;
  if (known.wait.reason == NakWait::Reason::kRnrNak && (finishing || gave_up))
    end_wait(Recovered::How::kGaveUp, last_heard);
  if (flow_.requester == kRetrying || flow_.requester == kFillingHoles) enter(state_between_rounds());

  const Nanos last_trouble = std::max({known.rewind_time, known.nak.time, known.late_time});
  if (flow_.requester == kInOrder && !known.wait && !known.retries && elapsed(last_trouble, now()) > kLongReview) {
    port_.flows.recoveries.give_back(cold().recovery);
  } else if (!gave_up) {
    flow_.needs_review = true;
  }
}

}  // namespace rocesniff::analysis
