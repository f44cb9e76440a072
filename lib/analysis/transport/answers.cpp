// What ACKs and NAKs do to a requester.

#include "rocesniff/analysis/transport/requester.h"
#include "rocesniff/analysis/transport/retry_timer.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {

void Requester::on_answer_while_recovering(std::uint32_t psn) {
  // At the start of a mirror's capture, the later copies of packets may yet come after their ACK.
  if (elapsed(cold().first_time, now()) > kMostMirrorDelay)
    close_holes(cold().request_holes, flow_.unacked_psn, CaptureGap::Proof::kAcknowledged);
  flow_.recovering = static_cast<bool>(cold().request_holes);
  if (!cold().recovery) return;
  Recovery& known = recovery();
  RetryTimer(port_, slot_).on_answer(psn);
  if (known.wait && !wire::psn_before(psn, known.wait.psn)) end_wait(Recovered::How::kAcknowledged, now());
  flow_.recovering |= known.wait || known.retries || known.earlier;
  if (flow_.requester != RequesterState::kRetransmitting && flow_.requester != RequesterState::kFillingHoles)
    enter(known.cursor != kNoPsn && state_between_rounds() == RequesterState::kInOrder ? RequesterState::kRetransmitting
                                                                                       : state_between_rounds());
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
  if (nak == nullptr || (recovery().rewind_psn == psn && cold().went_back_since(nak->time))) return;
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
  enter(wait.reason == NakWait::Reason::kRnrNak ? RequesterState::kRnrWait : RequesterState::kAwaitingRetransmit);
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

}  // namespace rocesniff::analysis
