// Why packets were sent again: the network lost them, or their replies were late.

#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/analysis/rules/retries.h"
#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kLossAdvice =
    "{look} Compare discard and CRC counters along that stretch. On a lossless fabric, check that PFC is on for this "
    "traffic's priority at every hop. Captures from both ends show the very packets: rocesniff compare.";

constexpr Cause loss_cause(std::string_view summary, std::string_view advice = kLossAdvice) {
  const auto is_minor = [](const Finding& finding, double share, const Thresholds& limits) {
    return share < limits.loss_rate && static_cast<double>(finding.time_cost) < limits.loss_stall;
  };
  return {Kind::kPacketLoss,        Severity::kWarning,    "time",  summary, advice,
          &Thresholds::loss_events, Cause::Below::kHidden, is_minor};
}

constexpr Cause kLostAndNaked = loss_cause(
    "The network lost packets {flow} {count}{where}: the receiver sent a sequence NAK, last for PSN {psn}.{rate}");
constexpr Cause kResponseLost = loss_cause(
    "The network lost READ responses {flow} {count}{where}: the requester asked again, last from PSN {psn}.{rate}");
constexpr Cause kResentWithoutNak = loss_cause(
    "The network lost packets {flow} {count}{where}: the sender went back and resent, last from PSN {psn}. The capture "
    "does not show a NAK.{rate}");
constexpr Cause kTailLost = loss_cause(
    "The network lost packets {flow} {count}{where}. No NAK repaired it, so the sender waited {duration} for its retry "
    "timer and resent from PSN {psn}.{rate}");
constexpr Cause kAckLostBeforeCapture = loss_cause(
    "The network lost the ACK for data {flow} {count}{where}. The sender timed out after {duration} and resent from "
    "PSN {psn}, all of which the receiver already had.{rate}",
    "Check the way back, from {to} to {from}, for discards and CRC errors. ACKs may travel in a class of their own.");
constexpr Cause kAckLostOrLate = loss_cause(
    "Data {flow} was acknowledged, yet the sender timed out {count} and resent it, last from PSN {psn} after "
    "{duration}. Either the ACK was lost after the capture point, or it was delayed beyond the retry timer and the "
    "resend was needless; this capture cannot tell which.{rate}",
    "Check the way back, from {to} to {from}, for discards and long pauses. A capture at {from} tells a lost ACK "
    "(packet_loss) from a late one (needless_resend).");
constexpr Cause kPacketOrAckLost = loss_cause(
    "The sender timed out {count} on data {flow} and resent it, last from PSN {psn} after {duration}. Either a packet "
    "was lost on its way there or its ACK was lost on the way back; this capture cannot tell which.{rate}");

constexpr Cause kLateReplies{
    .kind = Kind::kNeedlessResend,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary =
        "Data {flow} was resent {count} though it had arrived: {note} the retry timer ran out after {duration} "
        "(last at PSN {psn}).",
    .advice =
        "Raise the QP's timeout on {from} (NCCL_IB_TIMEOUT, UCX_RC_TIMEOUT), or find what delays the replies: PFC "
        "pauses, deep queues, or page faults on {to}.",
    .threshold = &Thresholds::needless_resends,
    .below = Cause::Below::kInfo,
};
constexpr Cause kAdaptiveTimerTooQuick{
    .kind = Kind::kNeedlessResend,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary =
        "Data {flow} was resent {count} though it had arrived: {note} the card's adaptive timer first ran out "
        "after {duration} (last at PSN {psn}). The adaptive timer ignores the QP's timeout.",
    .advice =
        "Raising the QP's timeout will not help. On a long path, turn adaptive retransmission off on {from} "
        "(roce_adp_retrans_en in the ROCE_ACCL register). Otherwise find what delays the replies: PFC pauses, deep "
        "queues, or page faults on {to}.",
    .threshold = &Thresholds::needless_resends,
    .below = Cause::Below::kInfo,
};
constexpr Cause kReorderingDrewNak{
    .kind = Kind::kReordering,
    .severity = Severity::kInfo,
    .noun = "packet",
    .summary = "{count} {flow} arrived out of order. None was lost, but the receiver took it for loss and sent a NAK.",
    .advice = "Keep each flow on one path, or turn on out-of-order placement at both ends.",
};

// Long enough for other flows' PSNs to show a gap in the capture, and for this flow's next timeout to show its cause.
constexpr Nanos kHoldTime = kSecond;
// How long late replies or RNR NAKs stay the likeliest reason for a flow's next retransmission.
constexpr Nanos kCauseLasts = 3 * kSecond;
constexpr std::size_t kMostHeld = 16'384;
// The longest wait that an RNR NAK can ask for is 655 ms.
constexpr Nanos kBeyondRnrWait = 800 * kMillisecond;

std::pair<const Cause*, Where> what_was_lost(const Retries& retries) {
  if (retries.before == Retries::Before::kPacketsMissing) return {&kTailLost, Where::kBeforeCapture};
  if (retries.before == Retries::Before::kAnswered)
    return {retries.read ? &kTailLost : &kAckLostOrLate, Where::kAfterCapture};
  if (retries.read) return {&kPacketOrAckLost, Where::kUnknown};
  // A duplicate's ACK names the highest PSN that the receiver has.
  if (retries.first_answer_partial) return {&kTailLost, Where::kAfterCapture};
  if (retries.answers_to_last > retries.acks_asked) return {&kAckLostBeforeCapture, Where::kBeforeCapture};
  return {&kPacketOrAckLost, Where::kUnknown};
}

constexpr Cause kCauseUnseen{
    .kind = Kind::kCaptureGap,
    .severity = Severity::kInfo,
    .noun = "packet",
    .summary =
        "The capture missed frames around a retransmission {flow}, at PSN {psn}, so it cannot tell why it was sent.",
    .advice =
        "The card's own counters tell timeouts from NAKs: rocesniff status. For a whole capture, keep only headers "
        "or give the sniffer more CPU.",
};

// A sequence NAK or a repeated READ proves a loss. A timeout only suggests one: late replies or an RNR NAK look the
// same once a frame is missing from the capture. So such evidence is held until the flow and the capture have shown
// more.
class LossRule final : public Rule {
 public:
  explicit LossRule(const RuleInputs& inputs) : Rule(inputs), history_(inputs.flows), exposure_(inputs.flows) {
    holding_.reserve(kMostHeld);
  }

  void on_sequence_nak(const FlowView& flow, const SequenceNak& nak) override {
    if (nak.reason == SequenceNak::Reason::kOvertaken)
      report(flow, {.cause = &kReorderingDrewNak, .frames = {nak.first_frame, frame()}});
    if (nak.reason != SequenceNak::Reason::kLost) return;
    const Suspicion suspicion{&kLostAndNaked, 1, now(), now(), {frame(), nak.first_frame}, nak.where, nak.psn};
    if (flow.stands_in()) return report_loss(flow, suspicion);
    // It may follow an RNR NAK that the capture missed. The retransmission will tell.
    History& history = history_[flow];
    if (history.nak.cause != nullptr) confirm_nak(flow, history);
    history.nak = suspicion;
    hold(flow, history);
  }

  void on_rnr_nak(const FlowView& flow, const RnrNak& nak) override {
    History& history = history_[flow];
    history.rnr_time = now();
    history.rnr_wait = nak.wait;
    if (history.nak.psn == nak.psn) history.nak = {};
  }

  void on_retransmit(const FlowView& flow, const Retransmit& event) override {
    if (event.trigger == Retransmit::Trigger::kRnrNak) return;
    Suspicion suspicion{&kResponseLost, 1, now(), now(), {event.first_frame, frame()}, event.where, event.psn};
    suspicion.may_be_copy = event.may_be_copy;
    if (event.trigger == Retransmit::Trigger::kImpliedNak) {
      suspicion.despite_gap = true;
      return event.may_be_copy ? suspect(flow, history_[flow], suspicion) : report_loss(flow, suspicion);
    }
    History& history = history_[flow];
    if (event.trigger == Retransmit::Trigger::kUnseenNak) {
      suspicion.cause = &kResentWithoutNak;
      suspicion.may_be_rnr = event.needs_receive;
      // Where only one direction is seen, this is all the evidence that there can be.
      suspicion.despite_gap = !flow.sees_answers() && !event.needs_receive;
      return suspect(flow, history, suspicion);
    }
    if (!flow.flow().paired())
      report(flow, {.cause = &kLostAndNaked, .count = 0, .frames = {frame()}, .where = event.where});
    if (history.nak.cause == nullptr) return;
    history.nak.may_be_rnr =
        event.needs_receive && (lately(history.rnr_time) ? event.delay >= history.rnr_wait : !event.prompt);
    if (!history.nak.may_be_rnr) confirm_nak(flow, history);
  }

  void on_recovered(const FlowView& flow, const Recovered& event) override {
    if (event.wait.reason != NakWait::Reason::kSequenceNak) return;
    History& history = history_[flow];
    if (history.nak.cause == nullptr && flow.flow().paired() && history.confirmed_psn != event.wait.psn) return;
    if (history.nak.cause == nullptr) return report(flow, {.cause = &kLostAndNaked, .count = 0, .cost = event.cost});
    history.nak.cost += event.cost;
    history.nak.until = event.until;
    if (!history.nak.may_be_rnr && !lately(history.rnr_time) && event.how == Recovered::How::kAcknowledged)
      confirm_nak(flow, history);
  }

  void on_timeout(const FlowView& flow, const Timeout& event) override {
    const Retries& retries = event.retries;
    History& history = history_[flow];
    if (event.stage == Timeout::Stage::kRetried && retries.count == 1 && history.nak.cause != nullptr)
      history.nak.may_be_rnr = retries.needs_receive;
    if (event.stage == Timeout::Stage::kMovedOn) history.moved_on_frame = retries.frame;
    // Retries that are answered and still go on are the silence rule's.
    const bool stuck = retries.answered_rounds > 0 && retries.count >= 2 * thresholds().silent_retries;
    if (event.stage != Timeout::Stage::kOver || (stuck && history.moved_on_frame != retries.frame)) return;

    const auto [cause, where] = what_was_lost(retries);
    Suspicion suspicion{cause, retries.count,      retries.since, retries.recovery_time, {retries.frame},
                        where, retries.psns.begin, retries.cost,  retries.first_wait()};
    suspicion.of_responses = retries.read && cause == &kTailLost;
    suspicion.may_be_rnr = retries.needs_receive && retries.first_wait() < kBeyondRnrWait;
    const bool likely_rnr =
        suspicion.may_be_rnr && lately(history.rnr_time) && retries.first_wait() >= history.rnr_wait;
    if (!likely_rnr && replies_were_late(flow, retries)) return report_late_replies(flow, history, suspicion, retries);
    // No gap makes a long wait out of a connection whose answers are quick.
    const Flow* responder = flow.sees_answers() && retries.answers > 0 ? &flow.peer()->flow() : nullptr;
    suspicion.despite_gap = responder != nullptr && responder->latency.samples > 0 && !suspicion.may_be_rnr &&
                            (retries.before != Retries::Before::kAnswered || retries.first_wait() >= kBeyondRnrWait) &&
                            answered_promptly(retries, *responder) && responder->latency.max < retries.first_wait() / 4;
    suspect(flow, history, suspicion);
  }

  // The rate of loss falls as packets go on without any.
  void on_review(const FlowView& flow) override {
    Exposure& exposure = exposure_[flow.hosts()];
    if (static_cast<double>(elapsed(exposure.mark_time, now())) > thresholds().quiet_time) {
      exposure.older_mark = std::exchange(exposure.newer_mark, exposure.reviewed);
      exposure.mark_time = now();
    }
    exposure.reviewed = flow.hosts().packets;
    if (exposure.finding == 0 || exposure.reviewed <= exposure.counted) return;
    const Subject subject = subject_of(flow);
    if (findings().serial_of(Kind::kPacketLoss, subject) != exposure.finding) return void(exposure.finding = 0);
    findings().add_packets(Kind::kPacketLoss, subject,
                           exposure.reviewed - std::exchange(exposure.counted, exposure.reviewed));
  }

  void on_end(const FlowView& flow) override {
    if (History* history = history_.find(flow)) release(flow, *history);
  }

  void on_tick(bool finishing) override {
    std::erase_if(holding_, [&](Slot slot) {
      const FlowView flow(flows(), slot);
      History* history = history_.find(flow);
      if (history == nullptr || !history->listed) return true;
      if (!finishing && elapsed(history->held_since, now()) < kHoldTime) return false;
      release(flow, *history);
      history->listed = false;
      return true;
    });
  }

 private:
  // Evidence of loss that has not been reported yet.
  struct Suspicion {
    const Cause* cause = nullptr;
    std::uint64_t count = 0;
    Nanos since = 0;
    Nanos until = 0;
    std::array<std::uint64_t, 2> frames{};
    Where where = Where::kUnknown;
    std::uint32_t psn = kNoPsn;
    Nanos cost = 0;
    Nanos timer = 0;
    bool of_responses = false;
    bool may_be_rnr = false;
    bool may_be_copy = false;
    bool despite_gap = false;
  };
  struct History {
    Suspicion nak;
    Suspicion timeouts;
    Nanos held_since = 0;
    Nanos loss_time = kNever;  // When each cause was last proved.
    Nanos late_time = kNever;
    Nanos rnr_time = kNever;
    Nanos rnr_wait = 0;
    std::uint64_t moved_on_frame = 0;
    std::uint32_t confirmed_psn = kNoPsn;
    bool listed = false;
  };
  // A rate of loss is over the packets between the two hosts, from a minute or two before the first loss.
  struct Exposure {
    std::uint64_t finding = 0;
    std::uint64_t counted = 0;
    std::uint64_t reviewed = 0;
    std::uint64_t older_mark = 0;
    std::uint64_t newer_mark = 0;
    Nanos mark_time = kNever;
  };

  bool lately(Nanos time) const { return elapsed(time, now()) < kCauseLasts; }

  void hold(const FlowView& flow, History& history) {
    if (history.listed) return;
    if (holding_.size() == kMostHeld) return release(flow, history);
    holding_.push_back(flow.slot());
    history.listed = true;
    history.held_since = now();
  }

  void suspect(const FlowView& flow, History& history, Suspicion suspicion) {
    if (lately(history.loss_time)) return report_loss(flow, suspicion);
    if (const Suspicion& earlier = history.timeouts; earlier.cause != nullptr) {
      suspicion.count += earlier.count;
      suspicion.cost += earlier.cost;
      suspicion.since = earlier.since;
      suspicion.frames = {std::max(earlier.frames[0], earlier.frames[1]),
                          std::max(suspicion.frames[0], suspicion.frames[1])};
      suspicion.despite_gap |= earlier.despite_gap;
      suspicion.may_be_copy &= earlier.may_be_copy;
    }
    history.timeouts = suspicion;
    hold(flow, history);
  }

  void confirm_nak(const FlowView& flow, History& history) {
    history.loss_time = now();
    history.confirmed_psn = history.nak.psn;
    report_loss(flow, std::exchange(history.nak, {}));
  }

  void release(const FlowView& flow, History& history) {
    const auto near = [](Nanos time, const Suspicion& held) { return time > held.since - kCauseLasts; };
    const auto in_gap = [&](const Suspicion& held) { return capture().has_gap(held.since, held.until); };
    if (const Suspicion& nak = history.nak; nak.cause != nullptr) {
      // How a DC target NAKs is a guess, so there only a retransmission proves it.
      const bool doubtful = near(history.rnr_time, nak) || (nak.may_be_rnr && in_gap(nak)) || flow.flow().key.is_dc();
      doubtful ? void(history.nak = {}) : confirm_nak(flow, history);
    }
    const Suspicion held = std::exchange(history.timeouts, {});
    const bool mirrored = flow.hosts().mirror.sightings > 1 || flow.hosts().reverse->mirror.sightings > 1;
    if (held.cause == nullptr || (held.may_be_copy && mirrored)) return;
    if (near(history.loss_time, held)) return report_loss(flow, held);
    if (near(history.rnr_time, held) && (held.may_be_rnr || in_gap(held))) return;
    if (near(history.late_time, held))
      return report(flow,
                    {.cause = &kLateReplies, .count = 0, .since = held.since, .until = held.until, .cost = held.cost});
    if (held.despite_gap || !in_gap(held)) return report_loss(flow, held);
    if (!thinned())
      report(flow, {.cause = &kCauseUnseen,
                    .since = held.since,
                    .until = held.until,
                    .frames = held.frames,
                    .facts = {held.psn}});
  }

  void report_loss(const FlowView& requester, const Suspicion& loss) {
    const FlowView flow = loss.of_responses ? requester.peer().value_or(requester) : requester;
    const Subject subject = subject_of(flow);
    Exposure& exposure = exposure_[flow.hosts()];
    if (exposure.finding == 0 || findings().serial_of(Kind::kPacketLoss, subject) != exposure.finding)
      exposure.counted = exposure.older_mark;
    const std::uint64_t unreviewed = flow.stands_in() ? 0 : flow.flow().packets - flow.cold().reviewed_packets;
    const std::uint64_t packets = std::max(flow.hosts().packets + unreviewed, exposure.counted);
    report(flow, {.cause = loss.cause,
                  .count = loss.count,
                  .since = loss.since,
                  .until = loss.until,
                  .frames = loss.frames,
                  .where = loss.where,
                  .cost = loss.cost,
                  .affected = loss.count,
                  .packets = packets - std::exchange(exposure.counted, packets),
                  .facts = {.psn = loss.psn, .duration = loss.timer}});
    exposure.finding = findings().serial_of(Kind::kPacketLoss, subject);
  }

  void report_late_replies(const FlowView& flow, History& history, const Suspicion& timeout, const Retries& retries) {
    const bool adaptive = is_adaptive(flow, retries);
    // What was held has the same cause.
    const Suspicion held = lately(history.loss_time) ? Suspicion{} : std::exchange(history.timeouts, {});
    Evidence evidence{.cause = adaptive ? &kAdaptiveTimerTooQuick : &kLateReplies,
                      .count = timeout.count + held.count,
                      .since = held.cause != nullptr ? held.since : timeout.since,
                      .until = timeout.until,
                      .frames = {held.frames[0], retries.frame},
                      .cost = timeout.cost + held.cost,
                      // One slow answer is no fault, however often the adaptive timer fires meanwhile.
                      .slight = adaptive && history.late_time == kNever && held.cause == nullptr,
                      .facts = {.psn = timeout.psn, .duration = timeout.timer}};
    if (retries.before == Retries::Before::kUnanswered) {
      evidence.facts.note.add("the round trip took {}, and",
                              format_duration(elapsed(retries.since, retries.first_answer_time)));
    } else {
      evidence.facts.note.add("the reply was still on its way when");
    }
    history.late_time = now();
    report(flow, evidence);
  }

  SideTable<History> history_;
  SideTable<Exposure> exposure_;
  std::vector<Slot> holding_;
};

}  // namespace

ROCESNIFF_RULE(loss, LossRule)

}  // namespace rocesniff::analysis
