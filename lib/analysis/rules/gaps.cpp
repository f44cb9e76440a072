// Holes in the PSNs that are no fault of the network.

#include "rocesniff/analysis/findings/rule.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kGapAdvice =
    "Nothing on the network. For a whole capture, keep only headers, give the sniffer more CPU, or mirror less "
    "traffic.";

constexpr Cause kAcknowledgedGap{
    Kind::kCaptureGap, Severity::kInfo, "packet",
    "The capture missed {count} {flow}. The transfer went on without resending them, so the network delivered them.",
    kGapAdvice};
constexpr Cause kUnrepairedGap{
    Kind::kCaptureGap, Severity::kInfo, "packet",
    "The capture missed {count} {flow}. Nothing asked for them again, so nothing blames the network.", kGapAdvice};
constexpr Cause kUnreliableGap{
    Kind::kCaptureGap, Severity::kInfo, "packet",
    "The capture lacks {count} {flow}. UC has no ACKs, so it cannot tell whether they were delivered; if not, their "
    "messages are lost.",
    "If the capture dropped nothing, check the receiver's completions, or capture at both ends: rocesniff compare."};
constexpr Cause kOutOfOrder{Kind::kReordering, Severity::kInfo, "packet",
                            "{count} {flow} arrived out of order; none was lost.",
                            "Expected with adaptive routing or packet spraying. Otherwise look for a bond or ECMP "
                            "group that does not keep a flow on one link."};

class GapsRule final : public Rule {
 public:
  using Rule::Rule;

  void on_capture_gap(const std::optional<FlowView>& flow, const CaptureGap& gap) override {
    // What the sniffer knows that it dropped is no news: its drop counter and its coverage say so.
    if (!flow || gap.proof == CaptureGap::Proof::kAnnounced) return;
    const Cause* cause = flow->cold().transport == wire::Transport::kUc  ? &kUnreliableGap
                         : gap.proof == CaptureGap::Proof::kAcknowledged ? &kAcknowledgedGap
                                                                         : &kUnrepairedGap;
    report(*flow, {.cause = cause, .count = gap.packets, .until = gap.to, .frames = {gap.frame}});
  }

  void on_reordered(const FlowView& flow, const Reordered& late) override {
    report(flow, {.cause = &kOutOfOrder,
                  .count = late.packets,
                  .since = late.first_time,
                  .until = late.last_time,
                  .frames = {late.first_frame}});
  }
};

}  // namespace

ROCESNIFF_RULE(gaps, GapsRule)

}  // namespace rocesniff::analysis
