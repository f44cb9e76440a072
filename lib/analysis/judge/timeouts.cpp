#include "rocesniff/analysis/judge/timeouts.h"

#include "rocesniff/analysis/judge/loss.h"
#include "rocesniff/analysis/judge/review.h"
#include "rocesniff/analysis/judge/silence.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kTailLost{
    .kind = Kind::kPacketLoss,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary =
        "The network lost packets {flow} {count}{where}. No NAK repaired it, so the sender waited {duration} for its "
        "retry timer and resent from PSN {psn}.",
    .advice = kLossAdvice,
    .threshold = &Thresholds::loss_events,
};

constexpr Cause kAckLostBeforeCapture{
    .kind = Kind::kPacketLoss,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary =
        "The network lost the ACK for data {flow} {count}{where}. The sender timed out after {duration} and resent "
        "from PSN {psn}, all of which the receiver already had.",
    .advice =
        "Check the way back, from {to} to {from}, for discards and CRC errors. ACKs may travel in a class of their "
        "own.",
    .threshold = &Thresholds::loss_events,
};

constexpr Cause kAckLostOrLate{
    .kind = Kind::kPacketLoss,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary =
        "Data {flow} was acknowledged, yet the sender timed out {count} and resent it, last from PSN {psn} after "
        "{duration}. Either the ACK was lost after the capture point, or it was delayed beyond the retry timer and "
        "the resend was needless; this capture cannot tell which.",
    .advice =
        "Check the way back, from {to} to {from}, for discards and long pauses. A capture at {from} tells a lost ACK "
        "(packet_loss) from a late one (needless_resend).",
    .threshold = &Thresholds::loss_events,
};

constexpr Cause kPacketOrAckLost{
    .kind = Kind::kPacketLoss,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary =
        "The sender timed out {count} on data {flow} and resent it, last from PSN {psn} after {duration}. Either a "
        "packet was lost on its way there or its ACK was lost on the way back; this capture cannot tell which.",
    .advice = kLossAdvice,
    .threshold = &Thresholds::loss_events,
};

constexpr Cause kLateReplies{
    .kind = Kind::kNeedlessResend,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary =
        "Data {flow} was resent {count} though it had arrived: the reply took longer than the retry timer, which ran "
        "out after {duration} (last at PSN {psn}).",
    .advice =
        "Raise the QP's timeout on {from} (NCCL_IB_TIMEOUT, UCX_RC_TIMEOUT), or find what delays the replies: PFC "
        "pauses, deep queues, or page faults on {to}.",
    .threshold = &Thresholds::needless_resends,
    .below = Cause::Below::kInfo,
};

using Before = Retries::Before;

Before what_went_before(const Context& context, Slot slot, bool read, std::uint32_t psn, Nanos silence,
                        bool after_hole) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  const Recovery& recovery = *detail.recovery;
  const Flow* peer = context.peer(slot);
  if (after_hole) return Before::kPacketsMissing;
  if (read && peer != nullptr && peer->has(Flow::kReadResponses)) {
    const bool cut_short = peer->has(Flow::kMidResponse) && !wire::psn_before(peer->next_response, psn);
    const Holes& holes = context.detail(flow.peer).response_holes;
    if (cut_short || (!holes.empty() && !wire::psn_before(holes.newest().psns.end, psn)))
      return Before::kPacketsMissing;
  }
  if (peer != nullptr && peer->has(Flow::kResponded) && wire::psn_before(psn, flow.unacked_psn)) {
    return elapsed(flow.request_time, peer->response_time) > silence / 2 ? Before::kAnsweredLate : Before::kAnswered;
  }
  if (context.blind_since(flow.request_time) && detail.counts.uncaptured > 0) return Before::kUnanswered;
  // A sender does not fall silent in the middle of a message, or of a round of resends.
  const bool skipped =
      !recovery.skipped.empty() && wire::psn_before(flow.unacked_psn, recovery.skipped.end) && flow.paired();
  const bool missing = !detail.request_holes.empty() || skipped || recovery.resending || !flow.has(Flow::kAwaiting);
  return missing ? Before::kPacketsMissing : Before::kUnanswered;
}

// Each resend that asks for an ACK draws one; with some stacks every duplicate does. Any more answer the originals.
bool originals_were_answered(const Retries& retries, Nanos quickest) {
  const Nanos timer = elapsed(retries.since, retries.first_time);
  if (retries.answered_rounds > 0) return false;
  if (retries.answers_to_last < 2) {
    return retries.answers == 1 && retries.first_answer_time != kNever && quickest != Flow{}.quickest_answer &&
           elapsed(retries.first_time, retries.first_answer_time) < quickest / 4;
  }
  const bool each_asked_for_twice = retries.answers == retries.acks_asked + retries.acks_asked / retries.count;
  return retries.answers > retries.resent || (each_asked_for_twice && retries.answers != retries.resent) ||
         elapsed(retries.first_answer_time, retries.last_answer_time) > timer / 2;
}

std::pair<const Cause*, Where> verdict_on(const Retries& retries, Nanos quickest, bool loses_packets) {
  switch (retries.before) {
    case Before::kPacketsMissing: return {&kTailLost, Where::kBeforeCapture};
    case Before::kAnsweredLate: return {&kLateReplies, Where::kUnknown};
    case Before::kAnswered:
      if (retries.streak > 3) return {&kLateReplies, Where::kUnknown};
      return {retries.read ? &kTailLost : &kAckLostOrLate, Where::kAfterCapture};
    case Before::kUnanswered: break;
  }
  // Where resends and their answers are lost too, counting them proves nothing.
  if (!loses_packets && originals_were_answered(retries, quickest)) return {&kLateReplies, Where::kUnknown};
  if (retries.read) return {&kPacketOrAckLost, Where::kUnknown};
  // A duplicate's ACK names the highest PSN that the receiver has.
  if (retries.first_answer_partial) return {&kTailLost, Where::kAfterCapture};
  if (retries.answers_to_last > retries.acks_asked) return {&kAckLostBeforeCapture, Where::kBeforeCapture};
  // Two losses may come in a row, but then each resend is answered at once.
  const bool slow =
      elapsed(retries.last_time, retries.first_answer_time) > elapsed(retries.since, retries.first_time) / 10;
  return {retries.streak > 1 && slow ? &kLateReplies : &kPacketOrAckLost, Where::kUnknown};
}

void conclude(Context& context, Slot slot, Retries& retries) {
  const Flow& flow = context.flow(slot);
  const bool loses_packets = flow.paired() && context.detail(flow.peer).counts.seq_naks > 0;
  const auto [cause, where] =
      verdict_on(retries, flow.paired() ? context.flow(flow.peer).quickest_answer : 0, loses_packets);
  const Slot sufferer = retries.read && cause == &kTailLost && flow.paired() ? flow.peer : slot;
  const Nanos until = retries.recovered() ? retries.recovery_time : retries.last_time;
  if (where == Where::kBeforeCapture && cause == &kTailLost) context.detail(sufferer).way->arrival_loss_time = until;
  context.report(sufferer,
                 {.cause = cause,
                  .count = retries.count,
                  .since = retries.since,
                  .until = until,
                  .frames = {retries.frame},
                  .where = cause == &kLateReplies ? std::nullopt : std::optional(where),
                  .cost = retries.cost,
                  .facts = {.psn = retries.psns.begin, .duration = elapsed(retries.since, retries.first_time)}});
  retries = {};
}

Nanos verdict_due(const Retries& retries) {
  return retries.recovery_time + std::max(2 * elapsed(retries.since, retries.first_time), kShortReview);
}

void note_recovery(Context& context, Slot slot, Retries& retries) {
  retries.recovery_time = context.now;
  retries.cost += charge_stall(context, slot, retries.since, context.now);
  context.review_by(slot, verdict_due(retries));
}

// The sender has moved on, so it must have had an answer, whether or not the capture did.
void note_moved_on(Context& context, Slot slot, Retries& retries) {
  if (!retries.recovered()) retries.recovery_time = retries.last_time;
  note_alive(context, slot, retries);
}

void count_answer(Retries& retries, std::uint32_t psn, Nanos now) {
  const bool to_last = wire::psn_add(psn, 1) == retries.psns.end;
  if (retries.answers++ == 0) {
    retries.first_answer_time = now;
    retries.first_answer_partial = !to_last;
  }
  retries.answers_to_last += to_last;
  retries.last_answer_time = now;
}

}  // namespace

void note_timeout(Context& context, Slot slot, const wire::Packet& packet, std::uint32_t psn, Nanos silence,
                  bool after_hole) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  Recovery& recovery = *detail.recovery;
  Retries& retries = recovery.retries;
  ++detail.counts.timeouts;
  ++context.totals.timeouts;
  // A capture beyond the loss may not show the same first resend each time.
  const bool no_progress = retries && !retries.recovered() && flow.paired() &&
                           flow.unacked_psn == retries.unacked_psn && retries.before == Before::kPacketsMissing &&
                           retries.psns.contains(psn);
  if (!retries || (retries.psns.begin != psn && !no_progress)) {
    if (recovery.earlier) conclude(context, slot, recovery.earlier);
    const auto streak =
        static_cast<std::uint8_t>(retries && retries.psns.end == psn ? std::min(retries.streak + 1, 255) : 1);
    if (retries) {
      note_moved_on(context, slot, retries);
      retries.streak = std::max(retries.streak, streak);
      recovery.earlier = retries;
    }
    const bool read = wire::opcode_info(packet.opcode).operation == wire::Operation::kReadRequest;
    const std::uint32_t size =
        read ? std::min<std::uint32_t>(packet.dma_length, detail.mtu != 0 ? detail.mtu : 4096) : packet.payload_length;
    retries = {.since = context.now - silence,
               .first_time = context.now,
               .frame = context.frame(),
               .psns = {psn, flow.next_psn},
               .unacked_psn = flow.unacked_psn,
               .size = static_cast<std::uint16_t>(size),
               .before = what_went_before(context, slot, read, psn, silence, after_hole),
               .read = read,
               .mid_message = !wire::opcode_info(packet.opcode).starts_message(),
               .streak = streak};
  }
  ++retries.count;
  retries.answered_rounds += std::exchange(retries.answers, 0) > 0;
  retries.answers_to_last = 0;
  retries.last_time = context.now;
  retries.recovery_time = kNever;
  const Nanos cost = charge_stall(context, slot, retries.since, context.now);
  retries.cost += cost;
  flow.set(Flow::kWatched | Flow::kUnreviewed);
  judge_silence(context, slot, retries, cost, false);
}

void note_answer_to_retries(Context& context, Slot slot, std::uint32_t psn) {
  Recovery& recovery = *context.detail(slot).recovery;
  if (recovery.earlier) {
    if (wire::psn_before(psn, recovery.earlier.psns.end) && wire::psn_before(psn, recovery.retries.psns.begin)) {
      return count_answer(recovery.earlier, psn, context.now);
    }
    conclude(context, slot, recovery.earlier);
  }
  Retries& retries = recovery.retries;
  if (!retries || wire::psn_before(psn, retries.psns.begin)) return;
  if (!retries.recovered()) note_recovery(context, slot, retries);
  // While the MTU is unknown, a READ's responses may run past the PSNs that it was taken to use.
  const bool same_reads = retries.read && context.flow(slot).next_psn == retries.psns.end;
  const bool moved_on = !wire::psn_before(psn, retries.psns.end) && !same_reads;
  if (!moved_on) count_answer(retries, psn, context.now);
  // An answer that the capture sees may still not reach the sender, unless it had seen none before.
  if (moved_on || retries.declared == Kind::kPeerSilent || retries.declared == Kind::kNeverAnswered)
    note_alive(context, slot, retries);
  if (moved_on) conclude(context, slot, retries);
}

void judge_timeouts(Context& context, Slot slot, bool finally) {
  Flow& flow = context.flow(slot);
  Recovery& recovery = *context.detail(slot).recovery;
  Retries& retries = recovery.retries;
  if (!retries) return;
  const Flow* peer = context.peer(slot);
  const Nanos longest_wait = elapsed(retries.since, retries.last_time);
  const bool retries_over = elapsed(retries.last_time, context.now) > 4 * longest_wait + kSecond;
  const bool sent_more = wire::psn_before(retries.psns.end, flow.next_psn) && flow.request_time > retries.last_time;
  if ((finally || retries_over) && sent_more && (peer == nullptr || !peer->has(Flow::kResponded)) &&
      !retries.declared) {
    note_moved_on(context, slot, retries);
  }
  if (!finally && (retries.recovered() ? context.now < verdict_due(retries) : !retries_over))
    return flow.set(Flow::kUnreviewed);
  if (recovery.earlier) conclude(context, slot, recovery.earlier);
  if (retries.declared) return;
  if (retries.recovered()) return conclude(context, slot, retries);
  judge_silence(context, slot, retries, 0, true);
}

}  // namespace rocesniff::analysis
