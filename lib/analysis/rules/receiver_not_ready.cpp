// RNR NAKs: the receiving application had posted no receive.

#include "rocesniff/analysis/findings/rule.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kRnrSummary =
    "{to} had no receive posted for messages {flow}: {count}, each asking for a wait of {duration}.";
constexpr std::string_view kRnrAdvice =
    "This is the application on {to}, not the network. Have it post more receives, or sooner, and check whether its "
    "process is starved of CPU. A shorter min_rnr_timer makes each miss cheaper. If the sender's RNR retries run out, "
    "it fails with completion status 13.";

constexpr Cause kShortRnrWaits{Kind::kReceiverNotReady, Severity::kWarning, "RNR NAK", kRnrSummary, kRnrAdvice,
                               &Thresholds::rnr_naks,   Cause::Below::kInfo};
constexpr Cause kLongRnrWait{Kind::kReceiverNotReady, Severity::kWarning, "RNR NAK", kRnrSummary, kRnrAdvice};
constexpr Cause kRnrRetriesRanOut{
    .kind = Kind::kReceiverNotReady,
    .severity = Severity::kError,
    .noun = "RNR NAK",
    .summary = "{to} had no receive posted for messages {flow} ({count}), and {note}.",
    .advice =
        "Have the application on {to} post its receives before it accepts or connects. Or have it allow retries: "
        "rnr_retry_count = 7, which never runs out, in its rdma_accept() or rdma_connect().",
};

constexpr std::uint8_t kEndlessRnrRetries = 7;

class ReceiverNotReadyRule final : public Rule {
 public:
  using Rule::Rule;

  void on_rnr_nak(const FlowView& flow, const RnrNak& nak) override {
    report(flow, {.cause = static_cast<double>(nak.wait) >= thresholds().rnr_stall ? &kLongRnrWait : &kShortRnrWaits,
                  .frames = {frame()},
                  .facts = {.psn = nak.psn, .duration = nak.wait}});
  }

  void on_recovered(const FlowView& flow, const Recovered& event) override {
    if (event.wait.reason != NakWait::Reason::kRnrNak) return;
    report(flow, {.cause = &kShortRnrWaits, .count = 0, .until = event.until, .cost = event.cost});
    const std::optional<CmSettings>& cm = flow.cold().cm;
    if (event.how < Recovered::How::kGaveUp || !cm || cm->rnr_retries == kEndlessRnrRetries ||
        event.wait.rnr_naks <= cm->rnr_retries)
      return;
    const bool disconnected = event.how == Recovered::How::kDisconnected;
    Evidence evidence{.cause = &kRnrRetriesRanOut,
                      .count = 0,
                      .until = event.until,
                      .frames = {disconnected ? frame() : 0},
                      .decisive = true};
    evidence.facts.note.add(
        "its {} had allowed the sender {} RNR retries. So PSN {} failed with completion status 13{}",
        cm->is_client ? "REP" : "REQ", cm->rnr_retries, event.wait.psn,
        disconnected ? ", and a DREQ disconnected the two" : "");
    report(flow, evidence);
  }
};

}  // namespace

ROCESNIFF_RULE(receiver_not_ready, ReceiverNotReadyRule)

}  // namespace rocesniff::analysis
