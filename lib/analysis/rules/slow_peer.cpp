// One peer answers much later than the others that the same host talks to.

#include <algorithm>

#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kSlowPeer{
    .kind = Kind::kSlowPeer,
    .severity = Severity::kWarning,
    .noun = "answer",
    .summary =
        "{to} answers much later than comparable peers: requests {flow} wait {duration}, {note} ({count} timed).",
    .advice =
        "Look on {to} for a slow PCIe link, page faults or a busy card, and at its switch port for deep queues and "
        "pauses.",
};
constexpr Cause kDistantPeer{
    .kind = Kind::kSlowPeer,
    .severity = Severity::kInfo,
    .noun = "answer",
    .summary =
        "{to} answers later than other peers, and is further away: requests {flow} wait {duration}, {note} ({count} "
        "timed).",
    .advice =
        "Its answers cross more routers, so this may be only distance. If the job should not span it, check its "
        "placement.",
};

constexpr std::size_t kMostPeers = 1024;
// A median of fewer says little.
constexpr std::size_t kLeastOthers = 3;
constexpr std::uint64_t kLeastAnswers = 16;
// A switch hop or two, which is no fault however quick the others are.
constexpr Nanos kLeastDifference = 5 * kMicrosecond;

class SlowPeerRule final : public Rule {
 public:
  explicit SlowPeerRule(const RuleInputs& inputs) : Rule(inputs), peers_(inputs.flows) { round_.reserve(kMostPeers); }

  // A flow's latency is that of its answers, so the flow that is reviewed here is the responder.
  void on_review(const FlowView& responder) override {
    const Flow& flow = responder.flow();
    if (flow.latency.samples == 0 || !flow.paired() || responder.direction() == wire::Direction::kTx) return;
    const HostPair& hosts = responder.hosts();
    Peer& peer = peers_[hosts];
    if (hosts.latency.samples == peer.latency.samples) return;
    if (peer.place >= round_.size() || round_[peer.place].hosts_id != hosts.id) {
      if (round_.size() == kMostPeers) return;
      if (round_.empty()) round_start_ = now();
      peer.place = round_.size();
      round_.push_back({.hosts_id = hosts.id,
                        .subject = subject_of(*responder.peer()),
                        .state = &peer,
                        .hop_limit = responder.cold().hop_limit,
                        .since = peer.time != kNever ? peer.time : responder.cold().first_time});
    }
    Answers& answers = round_[peer.place];
    answers.samples += hosts.latency.samples - peer.latency.samples;
    answers.sum += hosts.latency.sum - std::exchange(peer.latency, hosts.latency).sum;
    answers.log_sum += hosts.latency_log - std::exchange(peer.latency_log, hosts.latency_log);
    peer.time = std::max(peer.time, flow.response_time);
    answers.until = peer.time;
  }

  void on_tick(bool finishing) override {
    // Each flow is reviewed once a second, so two seconds hold them all.
    if (round_.empty() || (!finishing && elapsed(round_start_, now()) < 2 * kSecond)) return;
    std::erase_if(round_, [](const Answers& answers) { return answers.samples < kLeastAnswers; });
    const auto order = [](const Answers& answers) { return std::pair(answers.subject.from.address, answers.mean()); };
    std::sort(round_.begin(), round_.end(), [&](const Answers& a, const Answers& b) { return order(a) < order(b); });
    for (auto first = round_.begin(), last = first; first != round_.end(); first = last) {
      last = std::find_if(first, round_.end(), [&](const Answers& other) {
        return other.subject.from.address != first->subject.from.address;
      });
      if (static_cast<std::size_t>(last - first) <= kLeastOthers) continue;
      for (auto each = first; each != last; ++each) compare(*each, first[(last - first - 1) / 2], last - first - 1);
    }
    round_.clear();
  }

 private:
  struct Peer {
    std::size_t place = kMostPeers;  // In the round.
    Latency latency;                 // What has been taken into rounds, and up to when.
    std::uint64_t latency_log = 0;
    Nanos time = kNever;
    Nanos slow_since = kNever;
    Nanos quickest_mean = kTimeLimit;
  };
  // One peer's, in one round.
  struct Answers {
    std::uint64_t hosts_id = 0;
    Subject subject;
    Peer* state = nullptr;
    std::uint8_t hop_limit = 0;
    Nanos since = 0;
    Nanos until = kNever;
    std::uint64_t samples = 0;
    Nanos sum = 0;
    std::uint64_t log_sum = 0;

    Nanos mean() const { return sum / static_cast<Nanos>(samples); }
    double mean_log() const { return static_cast<double>(log_sum) / static_cast<double>(samples); }
  };

  void compare(const Answers& answers, const Answers& usual, std::size_t others) {
    Peer& peer = *answers.state;
    const auto much_more_than = [&](Nanos time) {
      return static_cast<double>(answers.mean()) >= thresholds().slow_peer_factor * static_cast<double>(time) &&
             answers.mean() - time >= kLeastDifference;
    };
    peer.quickest_mean = std::min(peer.quickest_mean, answers.mean());
    // One stall moves the mean, and hardly the mean of the logarithms.
    if (!much_more_than(usual.mean()) || answers.mean_log() - usual.mean_log() < 1)
      return void(peer.slow_since = kNever);
    if (peer.slow_since == kNever) peer.slow_since = answers.since;
    const bool further = answers.hop_limit < usual.hop_limit && !much_more_than(peer.quickest_mean);
    Evidence evidence{
        .cause = further ? &kDistantPeer : &kSlowPeer,
        .count = answers.samples,
        .since = peer.slow_since,
        .until = answers.until,
        .slight = static_cast<double>(elapsed(peer.slow_since, answers.until)) < thresholds().slow_peer_time,
        .facts = {.duration = answers.mean()}};
    evidence.facts.note.add("against {} for the {} others", format_duration(usual.mean()), others);
    findings().report(answers.subject, evidence);
  }

  SideTable<Peer> peers_;
  std::vector<Answers> round_;
  Nanos round_start_ = 0;
};

}  // namespace

ROCESNIFF_RULE(slow_peer, SlowPeerRule)

}  // namespace rocesniff::analysis
