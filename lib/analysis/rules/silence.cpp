// Retries that go unanswered: a dead peer, a dead path, or a path that takes only small packets.

#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/analysis/rules/paths.h"
#include "rocesniff/analysis/rules/retries.h"
#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause dead_cause(Kind kind, std::string_view summary, std::string_view advice) {
  return {kind, Severity::kError, "timeout", summary, advice};
}

constexpr Cause kRepliesNeverArrive{
    .kind = Kind::kPacketLoss,
    .severity = Severity::kError,
    .noun = "time",
    .summary =
        "Requests {flow} are answered, yet the sender has retried {count} from PSN {psn}: the replies are lost after "
        "the capture point, or the resends never get through.{note}",
    .advice =
        "The connection fails with \"retry exceeded\" (status 12) if this goes on. Check the route, ACLs and "
        "neighbour entry from {to} back to {from}, then capture at the other end.",
};
constexpr Cause kPeerSilent =
    dead_cause(Kind::kPeerSilent,
               "{to} stopped answering: requests {flow} are stuck at PSN {psn}, after {count} with no reply.{note}",
               "The sender gives up with \"retry exceeded\" (status 12) when its retries run out. Check whether {to} "
               "and its process are alive, then its link, and the switches between for a port that is down or paused.");
constexpr Cause kProcessSilent = dead_cause(
    Kind::kPeerSilent,
    "Some QPs on {to} stopped answering: requests {flow} are stuck at PSN {psn}, after {count} with no reply. The host "
    "and its link are alive: it still answers other QPs.{note}",
    "The process that owned these QPs on {to} has probably died or closed them: read its log, and the kernel's for an "
    "out-of-memory kill. If it is alive, the path that their UDP source ports take is dead.");
constexpr Cause kDeadPath = dead_cause(
    Kind::kBadPath,
    "One path to {to} is dead: requests {flow} are stuck at PSN {psn}, after {count} with no reply, while neighbouring "
    "QPs are answered.{note}",
    "Switches choose a path by the UDP source port. Ask each one between {from} and {to} which link it picks for a "
    "failing port, and check that link. If all are sound, the process that owned only these QPs on {to} has died.");
constexpr Cause kNeverAnswered = dead_cause(
    Kind::kNeverAnswered,
    "{to} has never answered: requests {flow} are stuck at PSN {psn}, after {count} with no reply.{note}",
    "Check that both ends chose the right GID index (same RoCE version, VLAN and subnet), that {to} answers a ping as "
    "large as the path MTU from {from}, that nothing filters UDP port 4791, and that its QP is ready to receive.");
constexpr Cause kTtlTooLow = dead_cause(
    Kind::kNeverAnswered,
    "Requests {flow} do not reach {to}: their TTL runs out on the way. PSN {psn} is stuck, after {count} with no "
    "reply.{note}",
    "Raise the hop limit in the QP's address (grh.hop_limit, which many examples set to 1) on {from}. If it is already "
    "high, look for a routing loop.");
constexpr Cause kLargePacketsVanish = dead_cause(
    Kind::kMtuBlackhole,
    "Small packets get through {flow}, but those with {first} bytes of payload never do: PSN {psn} is stuck, after "
    "{count}.{note}",
    "A link on the path probably has a smaller MTU than the QP. Try ping -M do -s {first} between the two hosts; then "
    "raise the MTU on every port of the path, or lower the QP's. If that ping passes, check that the peer is alive.");
constexpr Cause kOnlyShortPacketsArrive =
    dead_cause(Kind::kMtuBlackhole,
               "Only the short last packets of messages arrive {flow}; those from PSN {psn} never do, after {count}. "
               "Either the path's MTU is too small for full-size packets (an MTU black hole), or the same packets are "
               "lost every time (packet loss before the capture point); this capture cannot tell which.{note}",
               "Try ping -M do -s 4096 from {from} to {to}, and compare the MTU of every port on the path with the "
               "QP's. A capture at {from} shows the size of what is lost.");

// The adaptive timer goes on to the QP's own within this, so retries that end sooner say nothing of the peer.
constexpr Nanos kAdaptiveSpell = kSecond;

// The flow whose packets do not arrive: for a READ, the responses.
std::optional<FlowView> carrier_of(const FlowView& flow, const Retries& retries) {
  return retries.read ? flow.peer() : flow;
}

const FlowColdState::SizeStep& size_step(const FlowView& carrier, const Retries& retries) {
  return carrier.cold().size_steps[retries.size >= FlowColdState::kSizeSteps[1] ? 1 : 0];
}

std::uint16_t largest_that_passed(const FlowView& carrier, const Retries& retries) {
  const FlowColdState::SizeStep& step = size_step(carrier, retries);
  return step.reached ? step.largest_before : carrier.flow().largest_payload;
}

// The far QP goes on with requests of its own and repeats none, so the ACKs for them reach it.
bool own_acks_arrive(const FlowView& flow, const Retries& retries) {
  const std::optional<FlowView> far = flow.peer();
  return far && flow.flow().response_time > retries.first_time && far->flow().request_time > retries.first_time &&
         !far->cold().went_back_since(retries.since);
}

// Whether the stuck packet is of a size that has never got through, while smaller ones have.
bool only_large_packets_fail(const FlowView& flow, const Retries& retries) {
  const std::optional<FlowView> carrier = carrier_of(flow, retries);
  if (retries.size < FlowColdState::kSizeSteps[0] || !carrier) return false;
  if (!retries.read && retries.before == Retries::Before::kAnswered) return false;
  // Large packets may have passed while the capture was not looking.
  const FlowCounts& counts = carrier->cold().counts;
  if (counts.uncaptured > 4 * (carrier->flow().packets - counts.resent)) return false;
  const FlowColdState::SizeStep& step = size_step(*carrier, retries);
  if (step.reached && !PsnRange{retries.psns.begin, flow.flow().next_psn}.contains(step.psn)) return false;
  // The stuck response was lost before the capture point, which a large one has reached.
  if (step.reached && retries.read && carrier->misses_response(retries.psns.begin)) return false;

  const bool small_data_passed = largest_that_passed(*carrier, retries) > 0;
  // 1,024 bytes fit any Ethernet, so that takes more than a handshake to believe.
  if (retries.size < FlowColdState::kSizeSteps[1]) return small_data_passed && flow.sees_answers();
  return small_data_passed || flow.cold().cm || flow.sees_answers() || own_acks_arrive(flow, retries);
}

// Beyond an MTU black hole, each round shows only the short packets that follow the lost ones. A hole alone proves
// nothing: the capture may have made it.
bool only_short_packets_arrive(const FlowView& flow, const Retries& retries) {
  const FlowColdState& cold = flow.cold();
  if (retries.read || cold.size_steps[1].reached || cold.direction == wire::Direction::kTx) return false;
  const NakWait& wait = cold.recovery->wait;
  const bool receiver_lacks_them = wait.reason == NakWait::Reason::kSequenceNak && flow.misses_request(wait.psn);
  const bool ends_without_starts = retries.mid_message && !flow.flow().mtu_examined;
  if (!cold.request_holes) return ends_without_starts && !cold.past_start && retries.psns.begin == cold.first_psn;
  return (receiver_lacks_them || ends_without_starts) &&
         wire::psn_before(cold.request_holes->psns.span().begin, retries.psns.begin);
}

std::string_view framing_of(const FlowColdState& cold) {
  if (cold.encap == wire::Encap::kInfiniBand) return "InfiniBand";
  if (cold.encap == wire::Encap::kRoceV1) return cold.vlan_tci ? "RoCEv1, on a VLAN" : "RoCEv1, untagged";
  return cold.vlan_tci ? "RoCEv2, on a VLAN" : "RoCEv2, untagged";
}

// The other QPs between the same two hosts, since one of them got stuck.
struct Neighbours {
  Neighbours(const FlowView& flow, const Retries& retries) {
    const std::uint32_t own_qp = flow.cold().dest_qp;
    std::uint32_t lowest_stuck = own_qp;
    std::uint32_t highest_stuck = own_qp;
    const auto is_stuck = [](const FlowView& other) { return other.flow().requester == RequesterState::kRetrying; };
    const auto is_answered = [&](const FlowView& other) {
      return other.flow().has_requested() && other.sees_answers() &&
             other.peer()->flow().response_time > retries.first_time;
    };
    stuck.add(flow);
    flow.visit_flows(flow.hosts(), [&](const FlowView& other) {
      if (other.slot() == flow.slot() || other.flow().key.segment != flow.flow().key.segment) return;
      const bool waits = other.flow().awaits_answer && !other.flow().outstanding().empty() && !is_answered(other);
      if (is_stuck(other) || (waits && other.flow().request_time < retries.first_time)) {
        stuck.add(other);
        lowest_stuck = std::min(lowest_stuck, other.cold().dest_qp);
        highest_stuck = std::max(highest_stuck, other.cold().dest_qp);
      } else if (is_answered(other)) {
        answered.add(other);
      }
    });
    flow.visit_flows(flow.hosts(), [&](const FlowView& other) {
      const std::uint32_t qp = other.cold().dest_qp;
      answered_between |= qp > lowest_stuck && qp < highest_stuck && !is_stuck(other) && is_answered(other);
    });
  }

  // A process takes all its QPs with it, and their numbers lie together. A path takes whichever hash to it.
  bool blame_path() const {
    if (stuck.shares_a_port_with(answered) || answered.flows() < std::max<std::size_t>(stuck.flows(), 2)) return false;
    return stuck.ports() == 1 || answered_between;
  }

  PortList stuck;
  PortList answered;
  bool answered_between = false;
};

class SilenceRule final : public Rule {
 public:
  explicit SilenceRule(const RuleInputs& inputs) : Rule(inputs), declared_(inputs.flows) {}

  void on_icmp_error(const wire::IcmpError& error) override { icmp_.add({error.src, error.dst, 0}) = {error, now()}; }

  void on_timeout(const FlowView& flow, const Timeout& event) override {
    using enum Timeout::Stage;
    if (event.stage == kRetried || event.stage == kStopped) return judge(flow, event);
    Declared* declared = declared_.find(flow);
    if (declared == nullptr || declared->cause == nullptr || declared->frame != event.retries.frame) return;
    // An answer that the capture sees may still not reach the sender, unless it had seen none before.
    const Kind kind = declared->cause->kind;
    if (event.stage != kMovedOn && (kind == Kind::kMtuBlackhole || kind == Kind::kPacketLoss)) return;
    if (kind != Kind::kPacketLoss) findings().note_revived(kind, subject_of(flow));
    *declared = {};
  }

 private:
  struct Declared {
    const Cause* cause = nullptr;
    std::uint64_t frame = 0;  // Of the first retry, which names the episode.
  };
  struct IcmpSeen {
    wire::IcmpError error;
    Nanos time = 0;
  };

  bool lasted(const FlowView& flow, const Retries& retries, bool stopped) const {
    const Nanos span = elapsed(retries.since, retries.last_time);
    if (is_adaptive(flow, retries) && span < kAdaptiveSpell) return false;
    // A QP may have been given fewer retries than the threshold asks for.
    const bool ran_out = stopped && configured_timer(flow) != 0 && retries.count >= flow.cold().cm->retries &&
                         elapsed(retries.last_time, now()) >= configured_timer(flow);
    return ran_out || (retries.count >= thresholds().silent_retries &&
                       (stopped || static_cast<double>(span) >= thresholds().silent_time));
  }

  void judge(const FlowView& flow, const Timeout& event) {
    const Retries& retries = event.retries;
    const bool stopped = event.stage == Timeout::Stage::kStopped;
    // After a disconnect or a fatal NAK, nobody is there to answer.
    const bool open = flow.cold().state == ConnectionState::kOpen &&
                      (!flow.peer() || flow.peer()->cold().state == ConnectionState::kOpen);
    if (!open || !lasted(flow, retries, stopped)) return;
    Declared& declared = declared_[flow];
    const bool first = declared.cause == nullptr || declared.frame != retries.frame;
    if (!first && stopped) return;

    const IcmpSeen* icmp = icmp_.find({flow.flow().key.src, flow.flow().key.dst, 0});
    if (icmp != nullptr && icmp->time < retries.since) icmp = nullptr;
    const Neighbours neighbours(flow, retries);
    const Cause* cause = first ? why_stuck(flow, retries, neighbours, icmp) : declared.cause;
    if (cause == nullptr) return;
    // Heavy random loss may take the same reply several times running.
    if (cause == &kRepliesNeverArrive ? retries.count < 2 * thresholds().silent_retries
                                      : !answers_are_covered(flow.direction()))
      return;

    Evidence evidence{.cause = cause,
                      .count = first ? retries.count : 1,
                      .since = retries.since,
                      .until = retries.last_time,
                      .frames = {retries.frame, stopped ? 0 : frame()},
                      .cost = first ? retries.cost : event.cost,
                      .facts = {.psn = retries.psns.begin, .first = retries.size}};
    if (cause == &kRepliesNeverArrive) evidence.where = Where::kAfterCapture;
    if (cause == &kOnlyShortPacketsArrive) {
      evidence.where = Where::kBeforeCapture;
      if (flow.cold().request_holes) evidence.facts.psn = flow.cold().request_holes->psns.span().begin;
    }
    add_facts(evidence.facts.note, cause, flow, retries, neighbours, icmp);
    report(flow, evidence);
    if (first && cause != &kRepliesNeverArrive) findings().note_dead(cause->kind, subject_of(flow));
    declared = {cause, retries.frame};
  }

  // Null if another rule has the cause.
  const Cause* why_stuck(const FlowView& flow, const Retries& retries, const Neighbours& neighbours,
                         const IcmpSeen* icmp) {
    using Reason = wire::IcmpError::Reason;
    const FlowColdState& cold = flow.cold();
    if (icmp != nullptr && icmp->error.reason == Reason::kTooBig && retries.size >= FlowColdState::kSizeSteps[0])
      return &kLargePacketsVanish;
    if (only_large_packets_fail(flow, retries)) return &kLargePacketsVanish;
    if (only_short_packets_arrive(flow, retries)) return &kOnlyShortPacketsArrive;
    if (retries.answered_rounds > 0 && retries.answered_rounds + 2 >= retries.count) return &kRepliesNeverArrive;
    if (flow.cold().encap == wire::Encap::kRoceV2 && !flow.hosts().sprays && neighbours.blame_path()) return &kDeadPath;

    const bool answered_once =
        (flow.peer() && flow.peer()->flow().packets > 0) || cold.past_start || retries.psns.begin != cold.first_psn;
    // A capture that was not looking may have missed every answer, unless it saw the connection begin.
    const bool missed_start =
        retries.psns.begin != 0 && !cold.cm && capture().has_gap(cold.first_time - kSecond, cold.first_time);
    if (answered_once || missed_start) return neighbours.answered.flows() > 0 ? &kProcessSilent : &kPeerSilent;
    if (cold.counts.icrc_errors > 0 && !flow.flow().has_good_icrc &&
        findings().serial_of(Kind::kHeadersRewritten, {}) == 0)
      return nullptr;
    return icmp != nullptr && icmp->error.reason == Reason::kTimeExceeded ? &kTtlTooLow : &kNeverAnswered;
  }

  static void add_facts(Note& note, const Cause* cause, const FlowView& flow, const Retries& retries,
                        const Neighbours& neighbours, const IcmpSeen* icmp) {
    const FlowColdState& cold = flow.cold();
    if (cause == &kDeadPath) describe_paths(note, neighbours.stuck, neighbours.answered);
    if (cause == &kNeverAnswered) note.add(" They are {}.", framing_of(cold));
    if (cause == &kTtlTooLow || (cause == &kNeverAnswered && cold.hop_limit == 1 && cold.encap == wire::Encap::kRoceV2))
      note.add(" Their TTL is {}{}.", cold.hop_limit, cold.hop_limit == 1 ? ", so they cannot cross a router" : "");
    if (const auto carrier = carrier_of(flow, retries);
        cause == &kLargePacketsVanish && carrier && largest_that_passed(*carrier, retries) > 0)
      note.add(" The largest that passed had {} bytes.", largest_that_passed(*carrier, retries));
    if (icmp != nullptr) {
      constexpr std::string_view kReasons[] = {"destination unreachable", "packet too big", "time exceeded",
                                               "parameter problem"};
      note.add(" {} answered with the ICMP error \"{}\"", icmp->error.sender.to_string(),
               kReasons[static_cast<std::size_t>(icmp->error.reason)]);
      icmp->error.mtu != 0 ? note.add(": its next link has an MTU of {}.", icmp->error.mtu) : note.add(".");
    }
    if (configured_timer(flow) != 0)
      note.add(" The QP was set up with {} retries, {} apart.", cold.cm->retries,
               format_duration(configured_timer(flow)));
  }

  SideTable<Declared> declared_;
  RecentMap<IcmpSeen> icmp_{256};  // By the quoted packet's addresses.
};

}  // namespace

ROCESNIFF_RULE(silence, SilenceRule)

}  // namespace rocesniff::analysis
