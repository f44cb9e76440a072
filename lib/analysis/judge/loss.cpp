#include "rocesniff/analysis/judge/loss.h"

#include "rocesniff/analysis/follow/messages.h"
#include "rocesniff/analysis/judge/gaps.h"
#include "rocesniff/analysis/judge/naks.h"
#include "rocesniff/analysis/judge/review.h"
#include "rocesniff/analysis/judge/timeouts.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kResponseLost{
    .kind = Kind::kPacketLoss,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary = "The network lost READ responses {flow} {count}{where}: the requester asked again, last from PSN {psn}.",
    .advice = kLossAdvice,
    .threshold = &Thresholds::loss_events,
};

constexpr Cause kResendWithoutNak{
    .kind = Kind::kPacketLoss,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary =
        "The network lost packets {flow} {count}{where}: the sender went back and resent, last from PSN {psn}. The "
        "capture does not show a NAK.",
    .advice = kLossAdvice,
    .threshold = &Thresholds::loss_events,
};

bool sees_answers(const Context& context, Slot slot) {
  const Flow* peer = context.peer(slot);
  return peer != nullptr && peer->has(Flow::kResponded);
}

// How long a sender may take to act on what it has received. A card takes microseconds and an emulated stack
// milliseconds, and the latency of its answers tells which this is.
Nanos reaction_time(const Context& context, Slot slot) {
  const auto longest = static_cast<Nanos>(context.limits().nak_patience);
  const Flow* peer = context.peer(slot);
  if (peer == nullptr || peer->latency.samples == 0) return longest;
  return std::min(std::max(100 * peer->latency.mean(), 2 * static_cast<Nanos>(context.limits().timeout_silence)),
                  longest);
}

Nanos silence_both_ways(const Context& context, Slot slot) {
  const Flow* peer = context.peer(slot);
  return elapsed(std::max(context.flow(slot).request_time, peer != nullptr ? peer->response_time : kNever),
                 context.now);
}

// A NAK may be lost on its way, or ignored, and then the timer does its work after all.
bool nak_explains(const Context& context, Slot slot, const PendingNak& nak) {
  if (!nak) return false;
  const auto patience = static_cast<Nanos>(context.limits().nak_patience);
  const Nanos age = elapsed(nak.time, context.now);
  if (wire::is_rnr_nak(nak.syndrome))
    return age < 4 * wire::rnr_wait(nak.syndrome) + patience || nak.psn == context.flow(slot).unacked_psn;
  const bool overtaken = sees_answers(context, slot) && wire::psn_before(nak.psn, context.flow(slot).unacked_psn);
  return age < patience || (!overtaken && silence_both_ways(context, slot) < patience);
}

// A timer may be set very short. That is believed of a packet that is surely no copy, where answers are quicker still.
Nanos shortest_timer(const Context& context, Slot slot, const wire::Packet& packet) {
  const Flow& flow = context.flow(slot);
  const auto usual = static_cast<Nanos>(context.limits().timeout_silence);
  if (!flow.paired() || context.flow(flow.peer).latency.samples == 0 || context.blind_since(flow.request_time) ||
      has_old_ip_id(flow, flow.request_ip_id, packet) != false) {
    return usual;
  }
  return std::clamp(4 * context.flow(flow.peer).latency.mean(), usual / 8, usual);
}

bool timer_ran_out(const Context& context, Slot slot, const wire::Packet& packet, std::uint32_t psn, Nanos silence) {
  const Detail& detail = context.detail(slot);
  const Recovery& recovery = *detail.recovery;
  const Nanos least = shortest_timer(context, slot, packet);
  const auto patience = static_cast<Nanos>(context.limits().nak_patience);
  // New requests may fill the silence, while the oldest is retried again and again.
  if (recovery.retries && recovery.retries.psns.begin == psn)
    return elapsed(recovery.rewind_time, context.now) >= least;
  if (!sees_answers(context, slot)) {
    const bool nothing_got_through =
        !detail.past_start && psn == detail.first_psn && context.flow(slot).packets < kPsnWindow;
    const bool again = recovery.rewind_psn == psn;
    return silence >= (nothing_got_through || again ? least : patience / 2);
  }
  const Flow& peer = *context.peer(slot);
  const bool no_answer_for_long = context.flow(slot).outstanding().contains(psn) &&
                                  elapsed(peer.response_time, context.now) >= patience &&
                                  !context.blind_since(peer.response_time) && recovery.rewind_psn == psn;
  return silence >= std::max(least, std::min(peer.latency.mean(), patience / 2)) || no_answer_for_long;
}

// The requester of a READ needs no NAK: a later response tells it that one is missing.
bool note_read_asked_again(Context& context, Slot slot, const wire::Packet& packet) {
  const Flow& flow = context.flow(slot);
  const wire::Operation operation = wire::opcode_info(packet.opcode).operation;
  if (operation == wire::Operation::kSend || operation == wire::Operation::kWrite || !sees_answers(context, slot) ||
      !wire::psn_before(wire::psn_add(packet.psn, 1), flow.unacked_psn) ||
      silence_both_ways(context, slot) >= reaction_time(context, slot)) {
    return false;
  }
  const Flow& peer = context.flow(flow.peer);
  Detail& responder = context.detail(flow.peer);
  const Hole* hole = responder.response_holes.find(packet.psn);
  Where where = Where::kUnknown;
  if (hole != nullptr) {
    if (hole->psns.begin == packet.psn || !hole->blind) where = Where::kBeforeCapture;
  } else if (peer.has(Flow::kReadResponses)) {
    where = wire::psn_before(packet.psn, peer.next_response) ? Where::kAfterCapture : Where::kBeforeCapture;
    // Part of a round of repeated responses was lost again: seen once, but not this time.
    if (where == Where::kAfterCapture && responder.responses_skipped.contains(packet.psn))
      where = Where::kBeforeCapture;
  }
  if (where == Where::kBeforeCapture) responder.way->arrival_loss_time = context.now;
  context.report(flow.peer, {.cause = &kResponseLost,
                             .frames = {hole != nullptr ? frame_of(context, *hole) : 0, context.frame()},
                             .where = where,
                             .facts = {.psn = packet.psn}});
  return true;
}

// With no NAK and no silence, a repeat may yet be a mirror's copy that came a little later.
bool is_surely_resent(const Context& context, Slot slot, const wire::Packet& packet, bool after_hole) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  if (after_hole) return true;
  if (detail.transport == wire::Transport::kUc || detail.counts.duplicates > 0) return false;
  if (sees_answers(context, slot) && !flow.outstanding().contains(packet.psn)) return false;
  if (has_old_ip_id(flow, flow.request_ip_id, packet) == false) return true;
  return wire::psn_diff(flow.next_psn, packet.psn) >= 4 &&
         (!sees_answers(context, slot) || context.blind_since(flow.request_time - kMillisecond));
}

void note_rewind(Context& context, Slot slot, const wire::Packet& packet, std::uint32_t psn, Nanos silence,
                 bool after_hole) {
  Flow& flow = context.flow(slot);
  Recovery& recovery = *context.detail(slot).recovery;
  const PendingNak nak = nak_for(context, slot, psn);
  const bool by_nak = nak_explains(context, slot, nak);
  context.note_trouble(slot);
  flow.clear(Flow::kProbing);
  const bool resends = context.detail(slot).transport != wire::Transport::kUc;
  if (resends && by_nak) {
    if (!flow.paired() && wire::is_sequence_nak(nak.syndrome)) {
      const Where where = after_hole ? Where::kBeforeCapture : where_lost(context, slot, psn);
      context.report(slot, {.cause = &kSequenceNak, .count = 0, .frames = {context.frame()}, .where = where});
    }
  } else if (!resends || note_read_asked_again(context, slot, packet) ||
             (!nak && may_have_missed_rnr_nak(context, slot))) {
    // Nothing is left to report. After a missed RNR NAK, the wait is likelier the receiver's than the network's.
  } else if (nak || timer_ran_out(context, slot, packet, psn, silence)) {
    note_timeout(context, slot, packet, psn, silence, after_hole);
  } else if (is_surely_resent(context, slot, packet, after_hole)) {
    const Where where = after_hole ? Where::kBeforeCapture : where_lost(context, slot, psn);
    context.report(slot,
                   {.cause = &kResendWithoutNak, .frames = {context.frame()}, .where = where, .facts = {.psn = psn}});
  }
  recovery.skipped = by_nak && wire::psn_before(nak.psn, psn) ? PsnRange{nak.psn, psn} : PsnRange{};
  recovery.nak = {};
  recovery.rewind_time = context.now;
  recovery.rewind_psn = psn;
  recovery.late_psns = {};
}

void note_skip(const Flow& flow, Recovery& recovery, std::uint32_t psn) {
  const bool settled = recovery.skipped.empty() || !wire::psn_before(flow.unacked_psn, recovery.skipped.end);
  if (settled && psn != recovery.cursor) recovery.skipped = {recovery.cursor, psn};
}

void note_late_request(Context& context, Slot slot, PsnRange psns, Nanos silence) {
  Recovery& recovery = *context.detail(slot).recovery;
  if (recovery.late_run == 0 || psns.begin != recovery.late_psns.end) {
    recovery.late_run = 0;
    recovery.late_psns.begin = psns.begin;
    recovery.silence_before_late = silence;
  }
  recovery.late_psns.end = psns.end;
  if (recovery.late++ == 0) recovery.late_frame = context.frame();
  ++recovery.late_run;
  recovery.late_time = context.now;
  context.review_by(slot, context.now + kShortReview);
}

}  // namespace

PendingNak nak_for(const Context& context, Slot slot, std::uint32_t psn) {
  const Detail& detail = context.detail(slot);
  if (detail.recovery && detail.recovery->nak) return detail.recovery->nak;
  const Nanos acted = detail.recovery ? detail.recovery->rewind_time : kNever;
  for (const PendingNak& nak : detail.back->stray_naks) {
    if (nak.psn == psn && nak.time >= acted && !context.flow(slot).paired()) return nak;
  }
  return {};
}

bool may_have_missed_rnr_nak(const Context& context, Slot slot) {
  const Flow& flow = context.flow(slot);
  const Recovery* recovery = context.detail(slot).recovery.get();
  return flow.paired() && context.detail(flow.peer).after_rnr_nak && recovery != nullptr &&
         elapsed(recovery->stall_time, context.now) < 2 * kSecond &&
         context.blind_since(context.flow(flow.peer).response_time);
}

void note_step_back(Context& context, Slot slot, const wire::Packet& packet, PsnRange psns, bool late,
                    const std::optional<Hole>& filled) {
  const Flow& flow = context.flow(slot);
  Recovery& recovery = on_demand(context.detail(slot).recovery);
  const Nanos silence = elapsed(flow.request_time, context.now);
  const PendingNak nak = nak_for(context, slot, packet.psn);
  const bool prompt = silence_both_ways(context, slot) < reaction_time(context, slot);
  const bool goes_on = recovery.resending && !wire::psn_before(packet.psn, recovery.cursor) && nak.psn != packet.psn &&
                       (prompt || packet.psn == recovery.cursor);
  // A receiver that answers, and has not asked for a missing packet, is content to wait for it.
  const bool tolerated = filled && filled->certain && sees_answers(context, slot) && recovery.stall_psn == kNoPsn &&
                         !recovery.retries && static_cast<double>(silence) < context.limits().nak_patience;
  const bool only_late = late && !nak && !recovery.resending &&
                         (prompt || tolerated || context.detail(slot).transport == wire::Transport::kUc);
  if (goes_on) {
    note_skip(flow, recovery, packet.psn);
  } else if (only_late) {
    note_late_request(context, slot, psns, silence);
  } else if (recovery.late_run > 0 && packet.psn == recovery.late_psns.end && !nak) {
    // What looked like late packets was the start of a round of resends.
    recovery.late -= recovery.late_run;
    note_rewind(context, slot, packet, recovery.late_psns.begin, recovery.silence_before_late, true);
  } else {
    note_rewind(context, slot, packet, packet.psn, silence,
                filled && (!filled->blind || filled->psns.begin == packet.psn));
  }
  recovery.cursor = psns.end;
  if (only_late) return;
  recovery.late_run = 0;
  recovery.resending = wire::psn_before(psns.end, flow.next_psn);
  if (recovery.retries && recovery.rewind_time == recovery.retries.last_time) {
    ++recovery.retries.resent;
    recovery.retries.acks_asked +=
        packet.has(wire::Packet::kAckRequested) || wire::opcode_info(packet.opcode).ends_message();
  }
}

void note_caught_up(Context& context, Slot slot) {
  const Flow& flow = context.flow(slot);
  Recovery& recovery = *context.detail(slot).recovery;
  if (recovery.resending) note_skip(flow, recovery, flow.next_psn);
  recovery.resending = false;
  recovery.late_run = 0;
}

void note_answer(Context& context, Slot slot, std::uint32_t psn) {
  Detail& detail = context.detail(slot);
  close_acknowledged_holes(context, slot);
  bool recovering = false;
  if (detail.recovery) {
    Recovery& recovery = *detail.recovery;
    note_answer_to_retries(context, slot, psn);
    if (recovery.stall_psn != kNoPsn && !wire::psn_before(psn, recovery.stall_psn))
      begin_stall(context, slot, kNoPsn, {});
    recovering = recovery.stall_psn != kNoPsn || recovery.retries || recovery.earlier;
  }
  context.flow(slot).set(Flow::kWatched, recovering || !detail.request_holes.empty());
}

void note_unasked_response(Context& context, Slot slot, const wire::Packet& packet) {
  Detail& detail = context.detail(slot);
  // Once for each round: at its first repeat.
  if (std::exchange(detail.repeating_responses, true) || detail.counts.duplicates > 0) return;
  const bool after_hole = wire::psn_before(context.flow(slot).response_psn, packet.psn);
  if (!after_hole && wire::psn_diff(context.flow(slot).next_response, packet.psn) < 2) return;
  context.report(slot, {.cause = &kResponseLost,
                        .frames = {context.frame()},
                        .where = after_hole ? Where::kBeforeCapture : Where::kAfterCapture,
                        .facts = {.psn = packet.psn}});
}

Where where_lost(const Context& context, Slot slot, std::uint32_t psn) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  if (const Hole* hole = detail.request_holes.find(psn)) {
    return !hole->blind || hole->psns.begin == psn ? Where::kBeforeCapture : Where::kUnknown;
  }
  if (!wire::psn_before(psn, flow.next_psn)) return Where::kUnknown;
  if (!detail.past_start && wire::psn_before(psn, detail.first_psn)) return Where::kBeforeCapture;
  return detail.recovery && detail.recovery->skipped.contains(psn) ? Where::kBeforeCapture : Where::kAfterCapture;
}

Nanos charge_stall(Context& context, Slot slot, Nanos since, Nanos until) {
  Detail& detail = context.detail(slot);
  Recovery& recovery = on_demand(detail.recovery);
  const Nanos cost = elapsed(std::max(since, recovery.charged_until), until);
  recovery.charged_until = std::max(recovery.charged_until, until);
  detail.counts.stalled += cost;
  return cost;
}

void begin_stall(Context& context, Slot slot, std::uint32_t psn, std::optional<Kind> kind) {
  Recovery& recovery = on_demand(context.detail(slot).recovery);
  if (recovery.stall_psn != kNoPsn) {
    const Nanos cost = charge_stall(context, slot, recovery.stall_time, context.now);
    const Cause* cause = recovery.stall_kind == Kind::kReceiverNotReady ? &kRnrNak : &kSequenceNak;
    if (recovery.stall_kind) context.report(slot, {.cause = cause, .count = 0, .cost = cost});
  }
  recovery.stall_psn = psn;
  recovery.stall_kind = kind;
  recovery.stall_time = context.now;
  context.flow(slot).set(Flow::kWatched);
}

}  // namespace rocesniff::analysis
