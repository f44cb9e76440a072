// Some of the QPs to a peer lose packets, while others to it are clean.

#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/analysis/rules/paths.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kLossyPath{
    .kind = Kind::kBadPath,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary =
        "One path to {to} loses packets: traffic {flow} met loss {count}, while other QPs between the same hosts "
        "met none.{note}",
    .advice =
        "Switches choose a path by the UDP source port. Ask each one between {from} and {to} which link it picks "
        "for a failing port, and check that link's discard and CRC counters.",
};

// A clean QP counts if it would have met this many losses at the failing one's rate. Chance spares it once in 150
// times.
constexpr double kLeastLossesSpared = 5;

class LossyPathRule final : public Rule {
 public:
  explicit LossyPathRule(const RuleInputs& inputs) : Rule(inputs), losses_(inputs.flows) {}

  void on_sequence_nak(const FlowView& flow, const SequenceNak& nak) override {
    if (!flow.stands_in() && nak.reason == SequenceNak::Reason::kLost) note_loss(flow);
  }
  void on_retransmit(const FlowView& flow, const Retransmit& event) override {
    if (event.trigger == Retransmit::Trigger::kImpliedNak) note_loss(flow);
  }

  void on_review(const FlowView& flow) override {
    Losses* losses = losses_.find(flow);
    if (losses == nullptr || losses->unreported.count == 0 || flow.hosts().sprays || flow.cold().udp_port == 0) return;
    const double rate = static_cast<double>(losses->count) / static_cast<double>(flow.flow().packets);
    if (static_cast<double>(losses->count) < thresholds().bad_path_losses || rate < thresholds().loss_rate) return;

    PortList failing;
    PortList clean;
    failing.add(flow);
    flow.visit_flows(flow.hosts(), [&](const FlowView& other) {
      if (other.slot() == flow.slot() || other.flow().last_time < losses->first_time || !other.peer()) return;
      const double expected = rate * static_cast<double>(other.flow().packets);
      if (losses_.find(other) != nullptr) {
        failing.add(other);
      } else if (expected >= kLeastLossesSpared && other.flow().payload_bytes > 0) {
        clean.add(other);
      }
    });
    if (clean.flows() < std::max<std::size_t>(failing.flows(), 2) || failing.shares_a_port_with(clean)) return;
    const Occurrences seen = std::exchange(losses->unreported, {});
    Evidence evidence{.cause = &kLossyPath,
                      .count = seen.count,
                      .since = seen.first_time,
                      .until = seen.last_time,
                      .frames = {seen.first_frame, seen.last_frame}};
    describe_paths(evidence.facts.note, failing, clean);
    report(flow, evidence);
  }

 private:
  struct Losses {
    std::uint64_t count = 0;
    Nanos first_time = 0;
    Occurrences unreported;
  };

  void note_loss(const FlowView& flow) {
    Losses& losses = losses_[flow];
    if (losses.count++ == 0) losses.first_time = now();
    losses.unreported.add({.now = now(), .frame = frame()});
  }

  SideTable<Losses> losses_;
};

}  // namespace

ROCESNIFF_RULE(lossy_path, LossyPathRule)

}  // namespace rocesniff::analysis
