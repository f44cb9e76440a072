// Storage commands that stall, are slow or fail. Each flow here is the client's, so {to} is the target.

#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/base/units.h"
#include "rocesniff/storage/print.h"
#include "rocesniff/wire/cm.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kCheckTarget =
    "The network delivered the commands, so look at {to}: its disks (iostat -x, dmesg) and its storage service.";
constexpr Cause kCommandsStalled{Kind::kStorageStalled, Severity::kError, "command",
                                 "The target {to} kept {count} waiting, {flow}. {note}", kCheckTarget};
constexpr Cause kSlowTarget{Kind::kStorageSlow, Severity::kWarning, "command",
                            "The target {to} was slow over {count} {flow}. {note}", kCheckTarget};
constexpr Cause kSlowTransfer{
    Kind::kStorageSlow, Severity::kWarning, "command", "The data was slow to move for {count} {flow}. {note}",
    "No resend explains it. Look for congestion or pauses between {from} and {to}, and at the load on {to}, which "
    "moves the data. A capture at {to} would show a completion that was lost and resent."};
constexpr Cause kCommandsFailed{Kind::kStorageError, Severity::kError, "command",
                                "The target {to} failed {count} {flow}. {note}", kCheckTarget};
constexpr Cause kCompletionLost{
    Kind::kPacketLoss, Severity::kWarning, "time",
    "A storage target's packets {flow} came as late as resends do, {count}, so they were probably lost{where}. {note}",
    "{look} A capture at {from} would show the resends."};

class StorageRule final : public Rule {
 public:
  using Rule::Rule;

  void on_command_overdue(const FlowView& client, const storage::Exchange& exchange) override {
    if (findings().serial_of(Kind::kPeerSilent, subject_of(client)) != 0) return;
    Evidence evidence = about(kCommandsStalled, exchange);
    evidence.count = exchange.overdue ? 0 : 1;  // The finding lasts for as long as the command waits.
    evidence.facts.note.add("was acknowledged, and no completion followed.");
    tell(client, evidence);
  }

  void on_completion(const FlowView& client, const storage::Exchange& exchange) override {
    if (exchange.failed()) {
      Evidence evidence = about(kCommandsFailed, exchange);
      evidence.facts.note.add("ended with {}.", storage::status_text(*exchange.status));
      report(client, evidence);
    }
    const Nanos own = exchange.time() - exchange.network;
    if (exchange.command.open_ended || exchange.doubtful || thinned() || client.peer()->cold().request_holes) return;
    if (static_cast<double>(exchange.time()) < thresholds().storage_slow || own < exchange.network) return;

    const bool stalled = static_cast<double>(own) >= thresholds().storage_stall;
    const bool lost = !stalled && looks_resent(client, exchange);
    const Cause& slow = exchange.transfer > exchange.target ? kSlowTransfer : kSlowTarget;
    Evidence evidence = about(lost ? kCompletionLost : stalled ? kCommandsStalled : slow, exchange);
    evidence.count = exchange.overdue ? 0 : 1;
    evidence.cost = own;
    evidence.facts.note.add("took {}: {} in the target, {} moving data and {} in the network.",
                            format_duration(exchange.time()), format_duration(exchange.target),
                            format_duration(exchange.transfer), format_duration(exchange.network));
    if (lost) evidence.where = Where::kBeforeCapture;
    tell(lost ? *client.peer() : client, evidence);
  }

 private:
  Evidence about(const Cause& cause, const storage::Exchange& exchange) const {
    Evidence evidence{
        .cause = &cause, .since = exchange.start, .frames = {exchange.frame, exchange.status ? frame() : 0}};
    evidence.facts.command = exchange;
    evidence.facts.note.add("The {} {} ", exchange.protocol, storage::command_text(exchange));
    return evidence;
  }
  void tell(const FlowView& flow, Evidence& evidence) const {
    if (evidence.facts.command->out_of_credits) evidence.facts.note.add(" The client had run out of credits.");
    report(flow, evidence);
  }

  // Away from the target, its last packet leaves no trace if it is lost: the resend just comes late.
  bool looks_resent(const FlowView& client, const storage::Exchange& exchange) {
    const FlowView target = *client.peer();
    if (target.direction() == wire::Direction::kTx || 2 * exchange.silence < exchange.time()) return false;
    // Soft-RoCE's timer may already be running when the packet is sent, and was seen to be 14% short.
    const std::optional<CmSettings>& cm = client.cold().cm;
    const bool timer_known = cm && cm->ack_timeout != 0;
    if (timer_known && exchange.silence < wire::ib_timeout(cm->ack_timeout) * 4 / 5) return false;
    const bool after_data = 2 * exchange.after_data > exchange.time();
    if (after_data && timer_known) return true;

    std::uint64_t losses = 0;
    for (const FlowView& half : {client, target}) {
      if (findings().serial_of(Kind::kPacketLoss, subject_of(half)) == 0) continue;
      losses += half.cold().counts.timeouts + half.peer()->cold().counts.seq_naks;
    }
    return after_data ? losses > 0 : excused_[client] < losses && ++excused_[client] != 0;
  }

  SideTable<std::uint64_t> excused_{flows()};  // Each loss that was seen makes one more believable.
};

}  // namespace

ROCESNIFF_RULE(storage, StorageRule)

}  // namespace rocesniff::analysis
