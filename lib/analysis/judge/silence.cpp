#include "rocesniff/analysis/judge/silence.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kRepliesNeverArrive{
    .kind = Kind::kPacketLoss,
    .severity = Severity::kError,
    .noun = "time",
    .summary =
        "Requests {flow} are answered, yet the sender has retried {count} from PSN {psn}: the replies are lost after "
        "the capture point, or the resends never get through.",
    .advice =
        "The connection fails with \"retry exceeded\" (status 12) if this goes on. Check the route, ACLs and "
        "neighbour entry from {to} back to {from}, then capture at the other end.",
};

constexpr Cause kPeerSilent{
    .kind = Kind::kPeerSilent,
    .severity = Severity::kError,
    .noun = "timeout",
    .summary = "{to} stopped answering: requests {flow} are stuck at PSN {psn}, after {count} with no reply.",
    .advice =
        "The sender gives up with \"retry exceeded\" (status 12) when its retries run out. Check whether {to} and "
        "its process are alive, then its link, and the switches between for a port that is down or paused.",
};

constexpr Cause kNeverAnswered{
    .kind = Kind::kNeverAnswered,
    .severity = Severity::kError,
    .noun = "timeout",
    .summary = "{to} has never answered: requests {flow} ({note}) are stuck at PSN {psn}, after {count} with no reply.",
    .advice =
        "Check that both ends chose the right GID index (same RoCE version, VLAN and subnet), that {to} answers a "
        "ping as large as the path MTU from {from}, that nothing filters UDP port 4791, and that its QP is ready to "
        "receive.",
};

constexpr Cause kLargePacketsVanish{
    .kind = Kind::kMtuBlackhole,
    .severity = Severity::kError,
    .noun = "timeout",
    .summary =
        "Small packets get through {flow}, but those with {first} bytes of payload never do: PSN {psn} is stuck, "
        "after {count}.",
    .advice =
        "A link on the path probably has a smaller MTU than the QP. Try ping -M do -s {first} between the two hosts; "
        "then raise the MTU on every port of the path, or lower the QP's. If that ping passes, check that the peer "
        "is alive.",
};

constexpr Cause kOnlyShortPacketsArrive{
    .kind = Kind::kMtuBlackhole,
    .severity = Severity::kError,
    .noun = "timeout",
    .summary =
        "Only the short last packets of messages arrive {flow}; those from PSN {psn} never do, after {count}. Either "
        "the path's MTU is too small for full-size packets (an MTU black hole), or the same packets are lost every "
        "time (packet loss before the capture point); this capture cannot tell which.",
    .advice =
        "Try ping -M do -s 4096 from {from} to {to}, and compare the MTU of every port on the path with the QP's. A "
        "capture at {from} shows the size of what is lost.",
};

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
  // The stuck response was lost before the capture point, which a large one has reached.
  if (step.reached && retries.read && context.detail(carrier).response_holes.find(retries.psns.begin) != nullptr)
    return false;
  const bool small_data_passed = (step.reached ? step.largest_before : context.flow(carrier).largest_payload) > 0;
  // 1,024 bytes fit any Ethernet, so that takes more than a handshake to believe.
  if (size_class == 0) return small_data_passed && peer != nullptr && peer->has(Flow::kResponded);
  return small_data_passed || context.detail(slot).paired_by == PairedBy::kCm ||
         (peer != nullptr && peer->has(Flow::kResponded));
}

// Beyond an MTU black hole, each round of resends shows only the short packets that follow the lost ones. A hole alone
// proves nothing: the capture may have made it, and a file does not say so.
bool only_short_packets_arrive(const Context& context, Slot slot, const Retries& retries) {
  const Detail& detail = context.detail(slot);
  if (retries.read || detail.size_steps[1].reached || detail.direction == wire::Direction::kTx) return false;
  const Holes& holes = detail.request_holes;
  const Recovery& recovery = *detail.recovery;
  const bool receiver_lacks_them =
      recovery.stall_kind == Kind::kPacketLoss && holes.find(recovery.stall_psn) != nullptr;
  const bool ends_without_starts = retries.mid_message && !context.flow(slot).has(Flow::kKnowsMtu);
  if (holes.empty()) return ends_without_starts && !detail.past_start && retries.psns.begin == detail.first_psn;
  return (receiver_lacks_them || ends_without_starts) &&
         wire::psn_before(holes.oldest().psns.begin, retries.psns.begin);
}

const Cause* why_stuck(const Context& context, Slot slot, const Retries& retries) {
  const Detail& detail = context.detail(slot);
  const Flow* peer = context.peer(slot);
  if (only_large_packets_fail(context, slot, retries)) return &kLargePacketsVanish;
  if (only_short_packets_arrive(context, slot, retries)) return &kOnlyShortPacketsArrive;
  if (retries.answered_rounds > 0 && retries.answered_rounds + 2 >= retries.count) return &kRepliesNeverArrive;
  const bool answered_once =
      (peer != nullptr && peer->packets > 0) || detail.past_start || retries.psns.begin != detail.first_psn;
  // A capture that sees only windows may have missed every answer, unless it saw the connection begin.
  const bool missed_start =
      context.blind_since(retries.since) && retries.psns.begin != 0 && detail.paired_by != PairedBy::kCm;
  return answered_once || missed_start ? &kPeerSilent : &kNeverAnswered;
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

  const Cause* cause = why_stuck(context, slot, retries);
  const Kind kind = cause->kind;
  const bool first = !retries.declared;
  if (!first && (over || kind != retries.declared)) return;
  // Heavy random loss may take the same reply several times running.
  if (kind == Kind::kPacketLoss ? retries.count < 2 * context.limits().silent_retries
                                : !context.answers_are_covered(detail.direction))
    return;
  const bool receiver_side = cause == &kOnlyShortPacketsArrive;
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
