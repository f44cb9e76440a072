#include "rocesniff/analysis/judge/silence.h"

namespace rocesniff::analysis {
namespace {

// Whether the stuck packet is of a size that has never got through, while smaller ones have.
bool only_large_packets_fail(const Context& context, Slot slot, const Retries& retries) {
  const Flow& flow = context.flow(slot);
  const Flow* peer = context.peer(slot);
  if (retries.size < Detail::kSizeSteps[0] || (retries.read && peer == nullptr)) return false;
  if (!retries.read && retries.before == Retries::Before::kAnswered) return false;
  // Large packets may have passed while the capture was not looking.
  if (context.blind_since(retries.since) && context.detail(slot).counts.uncaptured > 0) return false;
  const std::size_t size_class = retries.size >= Detail::kSizeSteps[1] ? 1 : 0;
  const Slot carrier = retries.read ? flow.peer : slot;
  const SizeStep& step = context.detail(carrier).size_steps[size_class];
  if (step.reached && !PsnRange{retries.psns.begin, flow.next_psn}.contains(step.psn)) return false;
  const bool small_data_passed = (step.reached ? step.largest_before : context.flow(carrier).largest_payload) > 0;
  // 1,024 bytes fit any Ethernet, so that takes more than a handshake to believe.
  if (size_class == 0) return small_data_passed && peer != nullptr && peer->has(Flow::kResponded);
  return small_data_passed || context.detail(slot).paired_by == PairedBy::kCm ||
         (peer != nullptr && peer->has(Flow::kResponded));
}

// Beyond an MTU black hole, each round of resends shows only the short ends of messages.
bool only_short_packets_arrive(const Context& context, Slot slot, const Retries& retries) {
  const Detail& detail = context.detail(slot);
  if (retries.read || detail.size_steps[1].reached) return false;
  // The capture may have made the hole itself. Then only a received end without its start, round after round, tells.
  const bool ends_alone = retries.mid_message && detail.direction != wire::Direction::kTx;
  if (!detail.request_holes.empty()) {
    const Hole& hole = detail.request_holes.oldest();
    return (!hole.blind || ends_alone) && wire::psn_before(hole.psns.begin, retries.psns.begin);
  }
  return ends_alone && !detail.past_start && retries.psns.begin == detail.first_psn &&
         !context.flow(slot).has(Flow::kKnowsMtu);
}

Cause why_stuck(const Context& context, Slot slot, const Retries& retries) {
  const Detail& detail = context.detail(slot);
  const Flow* peer = context.peer(slot);
  if (only_large_packets_fail(context, slot, retries)) return Cause::kLargePacketsVanish;
  if (only_short_packets_arrive(context, slot, retries)) return Cause::kOnlyShortPacketsArrive;
  if (retries.answered_rounds > 0 && retries.answered_rounds + 2 >= retries.count) return Cause::kRepliesNeverArrive;
  const bool answered_once =
      (peer != nullptr && peer->packets > 0) || detail.past_start || retries.psns.begin != detail.first_psn;
  // A capture that sees only windows may have missed every answer, unless it saw the connection begin.
  const bool missed_start =
      context.blind_since(retries.since) && retries.psns.begin != 0 && detail.paired_by != PairedBy::kCm;
  return answered_once || missed_start ? Cause::kPeerSilent : Cause::kNeverAnswered;
}

std::string_view framing_of(const Detail& detail) {
  if (detail.encap == wire::Encap::kInfiniBand) return "InfiniBand";
  if (detail.encap == wire::Encap::kRoceV1) return detail.vlan_tci ? "RoCEv1, on a VLAN" : "RoCEv1, untagged";
  return detail.vlan_tci ? "RoCEv2, on a VLAN" : "RoCEv2, untagged";
}

}  // namespace

void judge_silence(Context& context, Slot slot, Retries& retries, Nanos cost, bool over) {
  const Detail& detail = context.detail(slot);
  // A card may resend several times within milliseconds, and still recover.
  const bool long_enough =
      over || static_cast<double>(elapsed(retries.since, retries.last_time)) >= context.limits().silent_time;
  if (retries.count < context.limits().silent_retries || !long_enough) return;
  // After a disconnect or a fatal NAK, nobody is there to answer.
  const Flow& flow = context.flow(slot);
  if (detail.state != ConnectionState::kOpen ||
      (flow.paired() && context.detail(flow.peer).state != ConnectionState::kOpen))
    return;

  const Cause cause = why_stuck(context, slot, retries);
  const Kind kind = cause_info(cause).kind;
  const bool first = !retries.declared;
  if (!first && (over || kind != retries.declared)) return;
  // Heavy random loss may take the same reply several times running.
  if (kind == Kind::kPacketLoss ? retries.count < 2 * context.limits().silent_retries
                                : !context.answers_are_covered(detail.direction))
    return;
  const bool receiver_side = cause == Cause::kOnlyShortPacketsArrive;
  const bool holes = !detail.request_holes.empty();
  Sign sign{.cause = cause,
            .count = first ? retries.count : 1,
            .since = retries.since,
            .until = retries.last_time,
            .frames = {retries.frame, over ? 0 : context.frame()},
            .cost = first ? retries.cost : cost,
            .facts = {.psn = receiver_side && holes ? detail.request_holes.oldest().psns.begin : retries.psns.begin,
                      .first = retries.size,
                      .note = framing_of(detail)}};
  if (receiver_side) sign.where = Where::kBeforeCapture;
  if (kind == Kind::kPacketLoss) sign.where = Where::kAfterCapture;
  context.report(slot, sign);
  if (first && kind != Kind::kPacketLoss) context.book.note_broken(kind, context.sent_by(slot));
  retries.declared = kind;
}

void note_alive(Context& context, Slot slot, Retries& retries) {
  const std::optional<Kind> kind = std::exchange(retries.declared, std::nullopt);
  if (kind && kind != Kind::kPacketLoss) context.book.note_mended(*kind, context.sent_by(slot));
}

}  // namespace rocesniff::analysis
