// Bad ICRCs: damage on the path, a sender that computes them wrongly, or a mirror that alters its copies.

#include "rocesniff/analysis/findings/rule.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kCorruption{
    .kind = Kind::kIcrcErrors,
    .severity = Severity::kWarning,
    .noun = "packet",
    .summary = "{count} {flow} failed the ICRC check: corrupted on the path. The receiver drops such packets silently.",
    .advice =
        "If Ethernet CRC errors rise too, suspect a cable or transceiver. If not, the damage is done inside a switch "
        "or a card, or by something that rewrites addresses or ports. See which senders share the path.",
    .threshold = &Thresholds::icrc_errors,
};
constexpr Cause kSenderIcrcWrong{
    .kind = Kind::kIcrcErrors,
    .severity = Severity::kError,
    .noun = "packet",
    .summary =
        "Every packet {flow} has a bad ICRC ({count}), and none is answered: the receiver drops them silently, and "
        "the sender's retries run out.",
    .advice =
        "The sender's ICRC is wrong. Either {from} computes it wrongly, as an FPGA or a software stack may, or "
        "something after it rewrites addresses, ports or the IP ID, as NAT does.",
};
constexpr Cause kHeadersRewritten{
    .kind = Kind::kHeadersRewritten,
    .severity = Severity::kInfo,
    .noun = "packet",
    .summary =
        "Nearly every ICRC fails on traffic {flow} ({count}), yet nothing is resent because of it: a mirror altered "
        "these copies, or the hosts do not check.",
    .advice =
        "Nothing on the network. To check ICRCs, capture on a host, or on a mirror that leaves the headers as they "
        "are.",
};

class IntegrityRule final : public Rule {
 public:
  using Rule::Rule;

  void on_review(const FlowView& flow) override { saw_good_icrcs_ |= flow.flow().has_good_icrc; }

  void on_bad_icrcs(const FlowView& flow, const BadIcrcs& bad) override {
    const Occurrences& packets = bad.packets;
    all_bad_ += packets.count;
    report(flow, {.cause = cause_of(flow, bad),
                  .count = packets.count,
                  .since = packets.first_time,
                  .until = packets.last_time,
                  .frames = {packets.first_frame, packets.last_frame}});
  }

 private:
  const Cause* cause_of(const FlowView& flow, const BadIcrcs& bad) {
    const FlowColdState& cold = flow.cold();
    if (flow.flow().has_good_icrc) return &kCorruption;
    // The receiver drops what is truly damaged, and the sender does not get ahead.
    if (2 * (cold.counts.resent - bad.resent_before) >= bad.packets.count) {
      const bool mirror_alters = findings().serial_of(Kind::kHeadersRewritten, {}) != 0;
      const bool unanswered = !flow.sees_answers() && cold.counts.timeouts >= thresholds().silent_retries;
      return mirror_alters ? &kHeadersRewritten : unanswered ? &kSenderIcrcWrong : &kCorruption;
    }
    if (cold.counts.icrc_errors >= 4 || cold.direction == wire::Direction::kTx) return &kHeadersRewritten;
    // Too few to tell by this flow alone.
    bool good_nearby = false;
    bool bad_nearby = false;
    for (const HostPair* hosts : {&flow.hosts(), &*flow.hosts().reverse}) {
      flow.visit_flows(*hosts, [&](const FlowView& other) {
        good_nearby |= other.flow().has_good_icrc;
        bad_nearby |= other.slot() != flow.slot() && other.cold().counts.icrc_errors > 0 && !other.flow().has_good_icrc;
      });
    }
    return good_nearby || (!bad_nearby && (saw_good_icrcs_ || all_bad_ < 3)) ? &kCorruption : &kHeadersRewritten;
  }

  std::uint64_t all_bad_ = 0;
  bool saw_good_icrcs_ = false;
};

}  // namespace

ROCESNIFF_RULE(integrity, IntegrityRule)

}  // namespace rocesniff::analysis
