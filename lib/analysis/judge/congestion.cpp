#include "rocesniff/analysis/judge/congestion.h"

#include "rocesniff/analysis/follow/messages.h"
#include "rocesniff/analysis/follow/pairing.h"
#include "rocesniff/analysis/judge/review.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kCongestionAdvice =
    "Some marks under load are congestion control at work. If throughput matters, see what else sends to {to} or "
    "shares its links, whether ECMP spreads the load, and whether the switches' ECN thresholds are too low.";

constexpr Cause kCongestion{
    .kind = Kind::kCongestion,
    .severity = Severity::kInfo,
    .noun = "congestion signal",
    .summary = "Traffic {flow} meets congestion: {count} (CE marks or CNPs). No fall in its rate was measured.",
    .advice = kCongestionAdvice,
    .threshold = &Thresholds::congestion_signals,
};

constexpr Cause kSlowedByCongestion{
    .kind = Kind::kCongestion,
    .severity = Severity::kWarning,
    .noun = "congestion signal",
    .summary = "Congestion slows traffic {flow}: {count} (CE marks or CNPs){rates}.",
    .advice = kCongestionAdvice,
    .threshold = &Thresholds::congestion_signals,
};

constexpr std::string_view kIncastAdvice =
    "The bottleneck is the link to {to}. Stagger the senders, limit what each keeps in flight, or spread the "
    "load over more receivers or ports. Check that switch port for pauses and discards.";

constexpr Cause kIncast{
    .kind = Kind::kIncast,
    .severity = Severity::kInfo,
    .noun = "congestion signal",
    .summary =
        "{first} senders meet congestion on the way to {to} at once: {count} (CE marks or CNPs) on traffic {flow}.",
    .advice = kIncastAdvice,
    .threshold = &Thresholds::congestion_signals,
};

constexpr Cause kHarmfulIncast{
    .kind = Kind::kIncast,
    .severity = Severity::kWarning,
    .noun = "congestion signal",
    .summary = "{first} senders overload {to} at once: {count} (CE marks or CNPs) on traffic {flow}{rates}.",
    .advice = kIncastAdvice,
    .threshold = &Thresholds::congestion_signals,
};

constexpr Cause kMarksWithoutCnp{
    .kind = Kind::kCeWithoutCnp,
    .severity = Severity::kWarning,
    .noun = "CE mark",
    .summary =
        "Traffic {flow} met congestion and carries {count}, but {to} sends no CNP back, though its other packets are "
        "seen. The sender will not slow down.",
    .advice =
        "Turn on congestion notification for this priority on {to} (ecn/roce_np/enable under its interface in "
        "sysfs). Soft-RoCE never sends CNPs. If this capture is from a mirror, check that it includes the CNPs' "
        "priority.",
    .threshold = &Thresholds::unanswered_marks,
};

constexpr Cause kDropsWithoutMarks{
    .kind = Kind::kDropsWithoutMarks,
    .severity = Severity::kWarning,
    .noun = "CNP",
    .summary =
        "Packets {flow} are lost on the way and {to} has sent {count}, yet nothing arrives with a CE mark: the path "
        "drops instead of marking.",
    .advice =
        "Turn on ECN for this traffic's queue on every switch of the path, with thresholds below the point where it "
        "drops. Check that {from} sends ECN-capable packets, and that no hop clears those bits.",
};

constexpr Cause kSenderSetsCe{
    .kind = Kind::kSenderSetsCe,
    .severity = Severity::kWarning,
    .noun = "packet",
    .summary =
        "Traffic {flow} leaves this host already marked CE ({count}): its traffic class, {first}, ends in binary 11. "
        "The receiver takes that for congestion and slows it down.",
    .advice = "Use traffic class {second} instead (NCCL_IB_TC, UCX_IB_TRAFFIC_CLASS, cma_roce_tos).",
};

// Fewer packets than this tell nothing of a rate.
constexpr std::uint64_t kLeastPacketsForRate = 16;
// Signals further apart belong to different spells of congestion.
constexpr Nanos kSpellGap = kSecond;
// How long a slow flow is given to show its rate.
constexpr Nanos kLongestWindow = 4 * kSecond;

// The rate before the congestion, or for a flow that meets it at once, the rate of its first packets. A few packets
// are a fair sample only if they are whole messages with the wait after each, so `until` is then the start of another.
bool take_baseline(const Context& context, Slot slot, Nanos until, bool whole_messages) {
  const Flow& flow = context.flow(slot);
  const RateMark& mark = context.detail(slot).older_mark;
  const Nanos span = elapsed(mark.time, until);
  if (flow.bytes == mark.bytes || span == 0) return false;
  const auto bytes = static_cast<double>(flow.bytes - mark.bytes);
  const double packets = bytes / static_cast<double>(flow.bytes) * static_cast<double>(flow.packets);
  if (packets < kLeastPacketsForRate * (whole_messages ? 1 : 4)) return false;
  Congestion& congestion = *context.detail(slot).congestion;
  congestion.rate_before = bytes / to_seconds(span);
  congestion.surely_before = congestion.rate_before * packets / (packets + kLeastPacketsForRate / 2.0);
  congestion.usual_gap = static_cast<Nanos>(static_cast<double>(span) / packets);
  congestion.window.all = congestion.window.to_last_signal = congestion.window.sparse = {};
  return true;
}

Congestion& note_signal(Context& context, Slot slot, const wire::Address& sender, const wire::Address& receiver) {
  Flow& flow = context.flow(slot);
  Congestion& congestion = on_demand(context.detail(slot).congestion);
  Congestion::Window& window = congestion.window;
  if (elapsed(congestion.signal_time, context.now) > kSpellGap) {
    congestion.rate_before = congestion.lowest_rate = 0;
    congestion.unanswered_mark = kNever;
    take_baseline(context, slot, flow.last_time, false);
  }
  const std::uint64_t signals = window.marks + window.cnps;
  if (signals == 0) {
    window.first_frame = context.frame();
    window.first_time = context.now;
    flow.set(Flow::kCongested);
    context.review_by(slot, context.now + kShortReview);
    context.note_trouble(slot, SeriesTable::Claim::kCongested);
  } else if (signals == 2) {
    context.receivers.note(receiver, sender, context.now);
  }
  congestion.signal_time = window.last_time = context.now;
  window.last_frame = context.frame();
  // Waits that go on drawing signals are the card's pacing after all.
  if (window.sparse.packets >= 3) window.all.add(std::exchange(window.sparse, {}));
  window.to_last_signal = window.all;
  return congestion;
}

// The lower of the rates up to the last signal and up to now, since a sender stays slow for a while after it.
double rate_in(const Congestion::Window& window) {
  double rate = 0;
  for (const Throughput& part : {window.to_last_signal, window.all}) {
    if (part.packets >= kLeastPacketsForRate && part.time > 0)
      rate = rate == 0 ? part.rate() : std::min(rate, part.rate());
  }
  return rate;
}

// The packets that the capture lacks before this one were sent all the same.
std::uint64_t packets_skipped(const Flow& flow, const wire::Packet& packet) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  if (info.operation == wire::Operation::kReadResponse && flow.has(Flow::kReadResponses) &&
      (flow.has(Flow::kMidResponse) || !info.starts_message())) {
    return std::max(wire::psn_diff(packet.psn, flow.next_response), 0);
  }
  return info.is_request() && flow.has(Flow::kRequests) ? std::max(wire::psn_diff(packet.psn, flow.next_psn), 0) : 0;
}

bool lately(const Context& context, Nanos time, const Congestion::Window& window) {
  return static_cast<double>(elapsed(time, window.first_time)) < context.limits().quiet_time;
}

bool marks_go_unanswered(const Context& context, Slot slot, const Congestion::Window& window) {
  const Detail& detail = context.detail(slot);
  const Flow* peer = context.peer(slot);
  const Nanos heard = peer == nullptr ? detail.back->stray_answer_time : peer->packets > 0 ? peer->last_time : kNever;
  return window.marks > 0 && detail.encap == wire::Encap::kRoceV2 && heard > window.first_time &&
         !lately(context, detail.back->cnp_time, window) && !context.thinned &&
         context.answers_are_covered(detail.direction);
}

// Only a capture beyond the bottleneck would see marks, and loss before the capture shows that this is one.
bool drops_go_unmarked(const Context& context, const Way& way, const Congestion::Window& window) {
  return window.cnps > 0 && elapsed(way.arrival_loss_time, window.first_time) < kSpellGap &&
         !lately(context, way.mark_time, window) && !context.thinned;
}

Sign sign_of(const Congestion::Window& window, const Cause* cause, std::uint64_t count) {
  return {.cause = cause,
          .count = count,
          .since = window.first_time,
          .until = window.last_time,
          .frames = {window.first_frame, window.last_frame}};
}

}  // namespace

void note_mark(Context& context, Slot slot, const wire::Packet& packet) {
  const FlowKey& key = context.flow(slot).key;
  Detail& detail = context.detail(slot);
  ++detail.counts.ce;
  detail.way->mark_time = context.now;
  // Nothing can slow these down, so their marks call for no answer.
  if (packet.has(wire::Packet::kCnp | wire::Packet::kMad) ||
      wire::opcode_info(packet.opcode).operation == wire::Operation::kAck)
    return;
  Congestion& congestion = note_signal(context, slot, key.src, key.dst);
  ++congestion.window.marks;
  // A card answers a mark at once or not at all.
  if (elapsed(congestion.unanswered_mark, context.now) > kShortReview) congestion.unanswered_mark = context.now;
}

void note_cnp(Context& context, Slot slot, const wire::Packet& packet) {
  const Flow& flow = context.flow(slot);
  if (!flow.paired()) pair_by_response(context, slot, packet);
  Detail& detail = context.detail(slot);
  ++detail.counts.cnp;
  detail.way->cnp_time = context.now;
  const Slot slowed = flow.paired() ? flow.peer : slot;
  if (context.now >= context.flow(slowed).review_at) review(context, slowed);
  Congestion& congestion = note_signal(context, slowed, flow.key.dst, flow.key.src);
  ++context.detail(slowed).counts.cnp_charged;
  ++congestion.window.cnps;
  congestion.window.own_cnps |= !flow.paired();
  const Nanos delay = elapsed(std::exchange(congestion.unanswered_mark, kNever), context.now);
  if (delay > kShortReview || !flow.paired()) return;
  congestion.ce_to_cnp.add(delay);
  context.totals.ce_to_cnp.add(delay);
}

void measure_rate(Context& context, Slot slot, const wire::Frame& frame, const wire::Packet& packet) {
  const Flow& flow = context.flow(slot);
  Congestion& congestion = *context.detail(slot).congestion;
  Congestion::Window& window = congestion.window;
  const Throughput& all = window.all;
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  const bool starts_message = info.starts_message();
  window.packets += info.operation != wire::Operation::kAck && info.operation != wire::Operation::kCnp;
  if (congestion.rate_before == 0 && take_baseline(context, slot, context.now, starts_message)) return;
  const Nanos gap = elapsed(flow.last_time, context.now);
  const Nanos usual = std::max(congestion.usual_gap, all.packets == 0 ? 0 : all.time / static_cast<Nanos>(all.packets));
  // A long wait between two messages is the application's, not the network's.
  const bool idled = gap > 32 * usual && starts_message;
  // A pause of ours is nobody's.
  if (flow.packets == 0 || flow.last_time <= context.restart_time) return;
  const Throughput step{frame.wire_length * (1 + packets_skipped(flow, packet)), 1, gap};
  if (!idled) window.all.add(step);
  if (idled && usual > 0 && packet.payload_length >= kLeastBulkPayload) {
    window.sparse.add(step);
  } else {
    window.sparse = {};
  }
}

void judge_congestion(Context& context, Slot slot, bool finally) {
  Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  Congestion& congestion = *detail.congestion;
  const Congestion::Window& so_far = congestion.window;
  const bool goes_on = elapsed(so_far.last_time, context.now) < kSpellGap / 2;
  if (!finally && goes_on && so_far.all.packets < kLeastPacketsForRate &&
      elapsed(so_far.first_time, context.now) < kLongestWindow) {
    return flow.set(Flow::kUnreviewed);
  }
  const Congestion::Window window = std::exchange(congestion.window, {});
  const Thresholds& limits = context.limits();
  flow.clear(Flow::kCongested);
  const std::uint64_t signals = window.marks + window.cnps;
  if (signals == 0) return;
  // An unpaired CNP names only the QP that must slow down, at its destination.
  const bool about_way_back = window.own_cnps && window.marks == 0 && (!flow.paired() || flow.payload_bytes == 0);
  const auto report = [&](const Sign& sign) {
    about_way_back ? context.report_answered(slot, sign) : context.report(slot, sign);
  };
  const auto packets = static_cast<double>(std::max<std::uint64_t>(window.packets, 1));
  const double share = static_cast<double>(std::max(window.marks, window.cnps)) / packets;

  if (detail.direction == wire::Direction::kTx && detail.encap != wire::Encap::kInfiniBand && window.marks > 0 &&
      static_cast<double>(window.marks) >= 0.9 * packets && (window.marks > 1 || detail.counts.ce == flow.packets)) {
    Sign sign = sign_of(window, &kSenderSetsCe, window.marks);
    sign.facts = {.first = detail.traffic_class | 3U, .second = (detail.traffic_class | 3U) - 1};
    return report(sign);
  }
  if (drops_go_unmarked(context, about_way_back ? *detail.back : *detail.way, window)) {
    return report(sign_of(window, &kDropsWithoutMarks, window.cnps));
  }
  const bool unanswered = marks_go_unanswered(context, slot, window);
  if (unanswered) report(sign_of(window, &kMarksWithoutCnp, window.marks));
  if (share < limits.congestion_share && static_cast<double>(signals) < limits.congestion_signals) return;

  const double rate = about_way_back ? 0 : rate_in(window);
  if (rate > 0 && congestion.rate_before > 0)
    congestion.lowest_rate = congestion.lowest_rate == 0 ? rate : std::min(congestion.lowest_rate, rate);
  const bool slowed = !unanswered && signals >= 3 && rate > 0 && congestion.rate_before > 0 &&
                      rate < (1 - limits.congestion_slowdown) * congestion.surely_before;
  const std::size_t senders = context.receivers.senders_around(about_way_back ? flow.key.src : flow.key.dst,
                                                               window.first_time, window.last_time);
  Sign sign = sign_of(window, slowed ? &kSlowedByCongestion : &kCongestion, signals);
  if (static_cast<double>(senders) >= limits.incast_senders) {
    const bool heavy =
        window.packets >= kLeastPacketsForRate && share >= limits.incast_share && !about_way_back && !unanswered;
    sign.cause = slowed || heavy ? &kHarmfulIncast : &kIncast;
    sign.facts.first = senders;
  }
  if (slowed) {
    sign.facts.rate_before = congestion.rate_before;
    sign.facts.rate_after = rate;
    // What it sent would have taken this much less time at its earlier rate.
    const double at_full_rate = static_cast<double>(window.all.bytes) / congestion.rate_before * kSecond;
    sign.cost = std::max<Nanos>(window.all.time - static_cast<Nanos>(std::min(at_full_rate, 1e18)), 0);
  }
  report(sign);
}

}  // namespace rocesniff::analysis
