// CE marks and CNPs, and whether they slow anything down.

#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kCongestionAdvice =
    "Some marks under load are congestion control at work. If throughput matters, see what else sends to {to} or "
    "shares its links, whether ECMP spreads the load, and whether the switches' ECN thresholds are too low.";
constexpr std::string_view kIncastAdvice =
    "The bottleneck is the link to {to}. Stagger the senders, limit what each keeps in flight, or spread the load over "
    "more receivers or ports. Check that switch port for pauses and discards.";

constexpr Cause congestion_cause(Kind kind, Severity severity, std::string_view summary, std::string_view advice) {
  return {kind, severity, "congestion signal", summary, advice, &Thresholds::congestion_signals};
}

constexpr Cause kCongested = congestion_cause(
    Kind::kCongestion, Severity::kInfo,
    "Traffic {flow} meets congestion: {count} (CE marks or CNPs){share}. No fall in its rate was measured.",
    kCongestionAdvice);
constexpr Cause kSlowedByCongestion =
    congestion_cause(Kind::kCongestion, Severity::kWarning,
                     "Congestion slows traffic {flow}: {count} (CE marks or CNPs){share}.{note}", kCongestionAdvice);
constexpr Cause kAlwaysMarked =
    congestion_cause(Kind::kCongestion, Severity::kInfo,
                     "Every packet {flow} is marked CE, from the first on ({count}). Switches seldom do that: the "
                     "sender's traffic class may be {first}, which ends in binary 11.",
                     "Check the traffic class on {from} (NCCL_IB_TC, UCX_IB_TRAFFIC_CLASS, cma_roce_tos), and use "
                     "{second} if it is {first}. If it is right, a switch's ECN threshold is too low.");
constexpr Cause kIncast = congestion_cause(Kind::kIncast, Severity::kInfo,
                                           "{first} senders meet congestion on the way to {to} at once. Traffic {flow} "
                                           "draws {count} (CE marks or CNPs){share}. No fall in its rate was measured.",
                                           kIncastAdvice);
constexpr Cause kHarmfulIncast = congestion_cause(
    Kind::kIncast, Severity::kWarning,
    "{first} senders overload {to} at once: traffic {flow} draws {count} (CE marks or CNPs){share}.{note}",
    kIncastAdvice);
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

// Senders whose signals lie this close are congested at once.
constexpr Nanos kAtOnce = 500 * kMillisecond;
// One or two signals may be chance.
constexpr std::uint64_t kLeastSignals = 3;
// A smaller fall is within what a short sample of a steady flow shows.
constexpr double kLeastFall = 0.15;
// With fewer packets between gaps, those that were captured are no fair sample.
constexpr std::uint64_t kLeastRun = 16;

class CongestionRule final : public Rule {
 public:
  using Rule::Rule;

  void on_congestion_signal(const FlowView& view, std::uint64_t earlier_signals) override {
    if (earlier_signals + 1 != kLeastSignals) return;
    const FlowView flow = view.cold().congestion->window.own_cnps && !view.peer() ? view.answered() : view;
    Senders& senders = senders_[{flow.hosts().dst}];
    const auto rank = [&](const Sender& sender) { return std::pair(sender.address != flow.hosts().src, sender.time); };
    *std::min_element(senders.begin(), senders.end(),
                      [&](const Sender& a, const Sender& b) { return rank(a) < rank(b); }) = {flow.hosts().src, now()};
  }

  void on_congestion(const FlowView& flow, const CongestionWindow& measured) override {
    const Congestion::Window& window = measured.window;
    const Occurrences& signals = window.signals;
    const FlowColdState& cold = flow.cold();
    const std::uint64_t affected = std::max(window.marks, window.cnps());
    // Files that keep only evidence have every mark, and few of the packets between.
    const bool scattered = window.gaps * kLeastRun > window.packets;
    const double share =
        scattered ? 0 : static_cast<double>(affected) / static_cast<double>(std::max<std::uint64_t>(window.packets, 1));
    Evidence evidence{.since = signals.first_time,
                      .until = signals.last_time,
                      .frames = {signals.first_frame, signals.last_frame},
                      .facts = {.first = cold.traffic_class | 3U, .second = (cold.traffic_class | 3U) - 1}};
    const auto report_as = [&](const Cause& cause, std::uint64_t count) {
      evidence.cause = &cause;
      evidence.count = count;
      report(flow, evidence);
    };

    const bool all_marked = !scattered && cold.encap != wire::Encap::kInfiniBand && window.marks > 0 &&
                            window.marks * 10 >= window.packets * 9;
    const bool from_the_first = cold.counts.ce + cold.counts.duplicates >= flow.flow().packets;
    if (all_marked && cold.direction == wire::Direction::kTx && (window.marks > 1 || from_the_first))
      return report_as(kSenderSetsCe, window.marks);
    if (drops_go_unmarked(flow.hosts(), window)) return report_as(kDropsWithoutMarks, window.cnps());
    const bool unanswered = marks_go_unanswered(flow, window);
    if (unanswered) report_as(kMarksWithoutCnp, window.marks);
    if (share < thresholds().congestion_share && static_cast<double>(signals.count) < thresholds().congestion_signals)
      return;

    const std::size_t senders = senders_around(flow.hosts().dst, signals);
    const bool incast = static_cast<double>(senders) >= thresholds().incast_senders;
    const double fall = incast && share >= thresholds().incast_share
                            ? std::min(kLeastFall, thresholds().congestion_slowdown)
                            : thresholds().congestion_slowdown;
    const bool slowed = !unanswered && signals.count >= kLeastSignals && measured.rate > 0 &&
                        measured.rate < (1 - fall) * measured.surely_before;
    if (slowed) {
      evidence.facts.note.add(" A flow fell from {} to {}.", format_bit_rate(measured.rate_before),
                              format_bit_rate(measured.rate));
      // What it sent would have taken this much less time at its earlier rate.
      const double at_full_rate = static_cast<double>(window.all.bytes) / measured.rate_before * kSecond;
      evidence.cost = std::clamp<Nanos>(window.all.time - static_cast<Nanos>(std::min(at_full_rate, 1e18)), 0,
                                        elapsed(signals.first_time, signals.last_time));
    }
    if (all_marked && from_the_first) {
      if (!slowed) return report_as(kAlwaysMarked, signals.count);
      evidence.facts.note.add(
          " Every packet is marked, from the first on: the sender's traffic class may end in binary 11.");
    }
    evidence.affected = window.packets > 0 && !scattered ? affected : 0;
    evidence.packets = scattered ? 0 : window.packets;
    if (incast) evidence.facts.first = senders;
    report_as(incast ? (slowed ? kHarmfulIncast : kIncast) : slowed ? kSlowedByCongestion : kCongested, signals.count);
  }

 private:
  struct Sender {
    wire::Address address;
    Nanos time = kNever;
  };
  using Senders = std::array<Sender, 128>;

  std::size_t senders_around(const wire::Address& receiver, const Occurrences& signals) {
    const Senders* senders = senders_.find({receiver});
    if (senders == nullptr) return 0;
    return std::count_if(senders->begin(), senders->end(), [&](const Sender& sender) {
      return sender.time >= signals.first_time - kAtOnce && sender.time <= signals.last_time + kAtOnce;
    });
  }

  bool shortly_before(Nanos time, const Congestion::Window& window) const {
    return static_cast<double>(elapsed(time, window.signals.first_time)) < thresholds().quiet_time;
  }

  bool marks_go_unanswered(const FlowView& flow, const Congestion::Window& window) const {
    const HostPair& back = *flow.hosts().reverse;
    const std::optional<FlowView> peer = flow.peer();
    const Nanos heard = !peer ? back.stray_answer_time : peer->flow().packets > 0 ? peer->flow().last_time : kNever;
    return window.marks > 0 && flow.cold().encap == wire::Encap::kRoceV2 && heard > window.signals.first_time &&
           !shortly_before(back.cnp_time, window) && !thinned() && answers_are_covered(flow.direction());
  }

  // Only a capture beyond the bottleneck would see marks, and loss before the capture shows that this is one.
  bool drops_go_unmarked(const HostPair& hosts, const Congestion::Window& window) const {
    return window.cnps() > 0 && elapsed(hosts.arrival_loss_time, window.signals.first_time) < kSecond &&
           !shortly_before(hosts.mark_time, window) && !thinned();
  }

  RecentMap<Senders> senders_{1024};  // By the receiver.
};

}  // namespace

ROCESNIFF_RULE(congestion, CongestionRule)

}  // namespace rocesniff::analysis
