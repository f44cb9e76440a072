#include "rocesniff/report/compare/matcher.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <map>
#include <tuple>

#include "rocesniff/report/compare/loss_classifier.h"

namespace rocesniff::report::compare {
namespace {

// Three readings move along together. `receiver_` sets the pace. `leader_` reads the sender's capture just far enough
// ahead to offer each received packet its original. `trailer_` reads it again, behind the oldest packet that may yet
// arrive, so that the classifier gets every packet in order while only unmatched packets take up memory.
class Matcher {
 public:
  Matcher(const Options& options, const Alignment& alignment, Side sender, Comparison& comparison)
      : alignment_(alignment),
        sender_(sender),
        sending_(comparison.captures[sender]),
        receiving_(comparison.captures[other(sender)]),
        result_(comparison.directions[sender]),
        leader_(options.paths[sender], options.udp_port, /*check_icrc=*/true),
        trailer_(options.paths[sender], options.udp_port, /*check_icrc=*/false),
        receiver_(options.paths[other(sender)], options.udp_port, /*check_icrc=*/true),
        classifier_(alignment, [this](const MissingPacket& missing) { record(missing); }) {}

  void run() {
    leading_ = next_own(leader_);
    while (next_own(receiver_)) receive();
    while (!waiting_.empty()) give_up_oldest();
    for (; leading_; leading_ = next_own(leader_)) trail_to(leader_.position());
    trail_to(kEnd);
    classifier_.finish();
    std::sort(result_.missing.begin(), result_.missing.end(), [](const MissingPacket& x, const MissingPacket& y) {
      return std::tie(x.sent.file, x.sent.frame) < std::tie(y.sent.file, y.sent.frame);
    });
  }

 private:
  static constexpr Nanos kLongestDelay = 5 * kSecond;  // Beyond the usual one: a long PFC pause.
  static constexpr Nanos kFurthestAhead = kSecond;
  static constexpr Nanos kOvertakingPenalty = 50 * kMillisecond;
  static constexpr std::size_t kMostWaiting = 250'000;
  static constexpr std::uint64_t kEnd = std::numeric_limits<std::uint64_t>::max();

  struct Key {
    std::uint64_t fingerprint;
    Nanos time;
    std::uint64_t position;

    friend auto operator<=>(const Key&, const Key&) = default;
  };
  // What may change on the way, and what tells an ACK from a NAK with its PSN.
  struct Departure {
    std::uint16_t flags;
    std::uint16_t vlan_tci;
    std::uint8_t traffic_class;
    std::uint8_t syndrome;
    wire::Icrc icrc;
  };
  using Originals = std::map<Key, Departure>;

  bool is_own(const wire::Packet& packet) const { return alignment_.sender_of(packet.src, packet.dst) == sender_; }

  bool next_own(Stream& stream) const {
    while (stream.next()) {
      if (is_own(stream.packet())) return true;
    }
    return false;
  }

  void receive() {
    const wire::Packet& packet = receiver_.packet();
    const Nanos expected = alignment_.sent_at(sender_, receiver_.frame().time);
    while (!waiting_.empty() && oldest_time() < expected - kLongestDelay) give_up_oldest();
    const auto original = find_original(packet, expected);
    if (original == originals_.end()) return record_unsent(packet, expected);
    record_arrival(original->second, packet);
    if (last_matched_.size() >= Direction::kMaxFlows) last_matched_.clear();
    last_matched_[flow_of(packet)] = original->first.position;
    waiting_.erase(original->first.position);
    originals_.erase(original);
  }

  // A resend may look just like its original. A flow's packets keep their order, so the best copy is one sent after
  // the flow's last match; among such, the one whose time fits best.
  Originals::iterator find_original(const wire::Packet& packet, Nanos expected) {
    constexpr int kNeighbours = 4;
    const std::uint64_t print = fingerprint(packet);
    const auto last = last_matched_.find(flow_of(packet));
    auto best = originals_.end();
    Nanos best_misfit = 2 * kLongestDelay + kFurthestAhead;
    const auto consider = [&](Originals::iterator copy) {
      if (copy->first.fingerprint != print) return false;
      const bool both_have_aeth = (copy->second.flags & packet.flags & wire::Packet::kHasAeth) != 0;
      const bool overtaken = last != last_matched_.end() && copy->first.position < last->second;
      const Nanos misfit = std::abs(copy->first.time - expected) + (overtaken ? kOvertakingPenalty : 0);
      if (misfit < best_misfit && (!both_have_aeth || copy->second.syndrome == packet.syndrome)) {
        best = copy;
        best_misfit = misfit;
      }
      return true;
    };

    while (leading_ && leader_.frame().time <= expected && make_room(expected)) admit();
    auto later = originals_.lower_bound({print, expected, 0});
    auto earlier = later;
    for (int i = 0; i < kNeighbours && earlier != originals_.begin() && consider(--earlier);) ++i;
    for (int i = 0; i < kNeighbours && later != originals_.end() && consider(later++);) ++i;
    // Nothing is given up from here on, which would take `best` with it.
    while (leading_ && leader_.frame().time - expected < std::min(best_misfit, kFurthestAhead) &&
           waiting_.size() < 2 * kMostWaiting) {
      consider(admit());
    }
    return best;
  }

  bool make_room(Nanos expected) {
    while (waiting_.size() >= kMostWaiting && oldest_time() < expected) give_up_oldest();
    return waiting_.size() < 2 * kMostWaiting;
  }

  Originals::iterator admit() {
    const wire::Packet& packet = leader_.packet();
    const Key key{fingerprint(packet), leader_.frame().time, leader_.position()};
    const Departure departure{packet.flags, packet.vlan_tci, packet.traffic_class, packet.syndrome, packet.icrc};
    const auto original = originals_.emplace(key, departure).first;
    waiting_.emplace_hint(waiting_.end(), key.position, original);
    leading_ = next_own(leader_);
    return original;
  }

  Nanos oldest_time() const { return waiting_.begin()->second->first.time; }

  void give_up_oldest() {
    const auto oldest = waiting_.extract(waiting_.begin());
    originals_.erase(oldest.mapped());
    trail_to(oldest.key());
  }

  // The sender's packet at this position never arrived; all before it that are not yet judged did.
  void trail_to(std::uint64_t missing) {
    while (trailer_.next()) {
      const auto sender = alignment_.sender_of(trailer_.packet().src, trailer_.packet().dst);
      if (!sender) {
        ++sending_.unrelated;
      } else if (*sender == sender_) {
        classifier_.sent(trailer_, trailer_.position() != missing);
      } else {
        classifier_.came_back(trailer_);
      }
      if (trailer_.position() == missing) return;
    }
  }

  template <typename Change>
  void count(const FlowKey& flow, Change change) {
    change(result_.totals);
    if (result_.flows.size() < Direction::kMaxFlows || result_.flows.contains(flow)) change(result_.flows[flow]);
  }

  void record_arrival(const Departure& sent, const wire::Packet& packet) {
    const bool marked = packet.has(wire::Packet::kCongested) && (sent.flags & wire::Packet::kCongested) == 0;
    bool remarked = false;
    const auto note = [&](std::string_view field, unsigned from, unsigned to) {
      if (from == to) return;
      ++result_.remarks[{field, from, to}];
      remarked = true;
    };
    note("dscp", sent.traffic_class >> 2, packet.dscp());
    if (!marked) note("ecn", sent.traffic_class & 3, packet.traffic_class & 3);
    // A tag that one capture lacks may only have been taken off by its card.
    if ((sent.flags & packet.flags & wire::Packet::kHasVlan) != 0) {
      note("vlan_priority", sent.vlan_tci >> 13, packet.vlan_tci >> 13);
    }
    if (marked && result_.marked.size() < Direction::kMaxListed) result_.marked.push_back(receiver_.sighting());
    count(flow_of(packet), [&](Counts& counts) {
      ++counts.arrived;
      counts.ce_marked += marked;
      counts.remarked += remarked;
      counts.corrupted += sent.icrc == wire::Icrc::kGood && packet.icrc == wire::Icrc::kBad;
    });
  }

  void record_unsent(const wire::Packet& packet, Nanos expected) {
    const bool covered = expected >= sending_.first && expected <= sending_.last;
    if (covered) classifier_.sent_unseen(packet);
    count(flow_of(packet), [&](Counts& counts) { ++(covered ? counts.missed_by_sender : counts.outside); });
  }

  void record(MissingPacket missing) {
    const Nanos due = alignment_.received_at(sender_, missing.sent.time);
    // A capture that gets nothing seems to have ended, so retries after its last frame stay in, as an open question.
    const bool retried = missing.evidence == Evidence::kResent || missing.evidence == Evidence::kNeverAnswered;
    if (due > receiving_.last && retried) {
      missing.evidence = Evidence::kNone;
    } else if ((due < receiving_.first || due > receiving_.last) && missing.evidence != Evidence::kAskedFor) {
      return count(missing.sent.flow, [](Counts& counts) { ++counts.outside; });
    }
    const auto kind = static_cast<std::size_t>(missing.evidence);
    if (result_.totals.missing[kind] < Direction::kMaxListed) result_.missing.push_back(missing);
    count(missing.sent.flow, [kind](Counts& counts) { ++counts.missing[kind]; });
  }

  const Alignment& alignment_;
  Side sender_;
  Capture& sending_;
  const Capture& receiving_;
  Direction& result_;
  Stream leader_;
  Stream trailer_;
  Stream receiver_;
  LossClassifier classifier_;
  bool leading_ = false;                                  // `leader_` is at a packet that is not yet admitted.
  Originals originals_;                                   // Sent, and not yet seen to arrive.
  std::map<std::uint64_t, Originals::iterator> waiting_;  // The same, by position.
  std::unordered_map<FlowKey, std::uint64_t, FlowKeyHash> last_matched_;
};

}  // namespace

void match_direction(const Options& options, const Alignment& alignment, Side sender, Comparison& comparison) {
  Matcher(options, alignment, sender, comparison).run();
}

}  // namespace rocesniff::report::compare
