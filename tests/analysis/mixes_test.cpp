// Seeded mixes of what networks and captures do to traffic. ROCESNIFF_SEEDS sets how many of each.

#include <cstdlib>
#include <deque>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <tuple>

#include "rocesniff/traffic/scenario.h"
#include "tap.h"

namespace rocesniff::analysis::mixes {
namespace {

struct Seen {
  wire::Frame frame;
  wire::Packet packet;
};
using Capture = std::vector<Seen>;

std::uint64_t seeds(std::uint64_t usual) {
  const char* asked = std::getenv("ROCESNIFF_SEEDS");
  return asked != nullptr ? std::stoull(asked) : usual;
}

// One to three tenants with the same addresses and QP numbers, and a mirror that may show each packet twice.
class Mix {
 public:
  explicit Mix(std::uint64_t seed) : random_(seed) {}

  std::uint64_t pick(std::uint64_t below) { return random_() % below; }
  double share(unsigned most_percent) { return static_cast<double>(pick(most_percent + 1)) / 100; }

  template <typename MakeScenario>
  Capture capture(MakeScenario make) {
    Capture all;
    for (std::uint64_t tenant = 1; tenant <= tenants_; ++tenant) {
      for (const wire::Frame& frame : scenarios.emplace_back(make(random_())).recording.frames()) {
        all.push_back({frame, on_this_network(frame, tenant)});
        if (mirror_ != kNoMirror) all.push_back(copy_of(all.back()));
      }
    }
    std::stable_sort(all.begin(), all.end(), [](const Seen& a, const Seen& b) { return a.frame.time < b.frame.time; });
    return all;
  }
  bool mirrored() const { return mirror_ != kNoMirror; }
  std::uint64_t total(std::uint64_t traffic::TrueCounts::*count) const {
    std::uint64_t sum = 0;
    for (const traffic::Scenario& scenario : scenarios) sum += scenario.totals.*count;
    return sum;
  }
  std::string describe() const {
    return std::array{"IP IDs", "no IP IDs", "IPv6"}[ip_] + std::string(", ") +
           std::array{"no mirror", "mirror", "mirror across a router"}[mirror_] + ", lag " + std::to_string(lag_) +
           ", tenants " + std::to_string(tenants_);
  }

  std::deque<traffic::Scenario> scenarios;

 private:
  enum : std::uint64_t { kIpIds, kNoIpIds, kIpv6 };
  enum : std::uint64_t { kNoMirror, kOneSwitch, kAcrossRouter };

  wire::Packet on_this_network(const wire::Frame& frame, std::uint64_t tenant) const {
    wire::Packet packet = wire::decode(frame);
    packet.direction = packet.src == traffic::Site{}.ip(1) ? wire::Direction::kTx : wire::Direction::kRx;
    if (ip_ != kIpIds) packet.ip_id = 0;
    if (ip_ == kIpv6) {
      static std::map<wire::Address, std::optional<wire::Address>> known;
      for (wire::Address* address : {&packet.src, &packet.dst}) {
        std::optional<wire::Address>& ipv6 = known[*address];
        if (!ipv6) ipv6 = wire::Address::parse("2001:db8::" + address->to_string());
        *address = *ipv6;
      }
    }
    if (tenants_ == 1) return packet;
    packet.flags |= overlay_ ? wire::Packet::kHasVni : wire::Packet::kHasVlan;
    if (overlay_) packet.vni = 5000 + tenant;
    if (!overlay_) packet.vlan_tci = static_cast<std::uint16_t>(100 * tenant);
    return packet;
  }
  Seen copy_of(Seen seen) const {
    seen.frame.time += lag_;
    seen.packet.hop_limit -= mirror_ == kAcrossRouter;
    return seen;
  }

  std::mt19937_64 random_;
  std::uint64_t ip_ = pick(3);
  std::uint64_t mirror_ = pick(3);
  // The model sends every 2 microseconds, so the longer lags put other packets of the flow between the two copies.
  Nanos lag_ = std::array{100, 600, 3100, 7300}[pick(4)];
  std::uint64_t tenants_ = pick(2) == 0 ? 1 : 2 + pick(2);
  bool overlay_ = pick(2) == 0;
};

struct Judged {
  explicit Judged(const Capture& capture) {
    Tracker tracker({}, std::make_shared<Budget>(256), Tracker::Keep::kEnded);
    std::vector<wire::Frame> frames;
    std::vector<wire::Packet> packets;
    for (const auto& [frame, packet] : capture) {
      frames.push_back(frame);
      packets.push_back(packet);
    }
    tracker.consume(frames, packets);
    tracker.finish();
    totals = tracker.totals();
    for (const Finding& finding : tracker.findings()) {
      if (finding.severity == Severity::kInfo) continue;
      alarms.insert(finding.kind);
      summaries[finding.kind] = finding.summary;
    }
    for (const Connection& connection : tracker.connections()) {
      if (connection.transport != "RC") continue;
      ++connections;
      if (connection.paired_by == PairedBy::kNone) continue;
      ++pairs;
      // The model's remote QP is its local one plus 0x1000.
      wrong_pairs += (*connection.a.qp ^ *connection.b.qp) != 0x1000;
    }
  }
  // The faults that are not among these.
  std::string other_than(const std::set<Kind>& kinds) const {
    std::string words;
    for (const auto& [kind, summary] : summaries) words += kinds.contains(kind) ? "" : summary + "\n";
    return words;
  }
  std::size_t flows() const { return connections + pairs; }

  Totals totals;
  std::set<Kind> alarms;
  std::map<Kind, std::string> summaries;
  std::size_t connections = 0;
  std::size_t pairs = 0;
  std::size_t wrong_pairs = 0;
};

bool takes_a_psn(const wire::Packet& packet) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  return !packet.has(wire::Packet::kMad) && (info.is_request() || info.operation == wire::Operation::kReadResponse);
}

using Stream = std::tuple<wire::Address, std::uint32_t, std::uint32_t, bool>;
Stream stream_of(const wire::Packet& packet) {
  return {packet.src, packet.dest_qp, packet.vni + packet.vlan_tci, wire::opcode_info(packet.opcode).is_request()};
}

// Of a capture that shows each transmission `copies` times.
std::uint64_t repeated_psns(const Capture& capture, std::uint64_t copies) {
  std::set<std::pair<Stream, std::uint32_t>> distinct;
  std::uint64_t all = 0;
  for (const auto& [frame, packet] : capture) {
    if (!takes_a_psn(packet)) continue;
    ++all;
    distinct.emplace(stream_of(packet), packet.psn);
  }
  return all / copies - distinct.size();
}

TEST(Mixes, AWholeCaptureIsCountedExactly) {
  for (std::uint64_t seed = 1; seed <= seeds(150); ++seed) {
    Mix mix(seed);
    const traffic::Mishaps mishaps{.loss = mix.pick(4) == 0 ? 0 : mix.share(5),
                                   .reordering = mix.pick(3) == 0 ? mix.share(10) : 0,
                                   .selective_repeat = mix.pick(2) == 0};
    const Capture capture =
        mix.capture([&](std::uint64_t each) { return traffic::make_random_scenario(mishaps, each); });
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << mix.describe() << ", loss " << mishaps.loss
                                    << ", reordering " << mishaps.reordering << ", selective repeat "
                                    << mishaps.selective_repeat);
    const Judged judged(capture);
    std::size_t connections = 0;
    for (const traffic::Scenario& scenario : mix.scenarios) connections += scenario.connections.size();
    EXPECT_EQ(judged.totals.payload_bytes, mix.total(&traffic::TrueCounts::payload_bytes));
    EXPECT_EQ(judged.totals.resent, repeated_psns(capture, mix.mirrored() ? 2 : 1));
    EXPECT_EQ(judged.totals.duplicates, mix.mirrored() ? capture.size() / 2 : 0);
    EXPECT_EQ(judged.totals.seq_naks, mix.total(&traffic::TrueCounts::seq_naks));
    EXPECT_EQ(judged.connections, connections);
    EXPECT_EQ(judged.pairs - judged.wrong_pairs, connections);
    EXPECT_EQ(judged.other_than({Kind::kPacketLoss}), "");
    EXPECT_TRUE(judged.alarms.contains(Kind::kPacketLoss) ? mishaps.loss > 0 : judged.totals.seq_naks == 0);
  }
}

struct Cut {
  Cut(const Capture& whole, Mix& mix) : kept(whole) {
    const std::size_t size = 1 + mix.pick(whole.size() >> (1 + mix.pick(4)) | 1);
    begin = 1 + mix.pick(whole.size() - size - 1);
    end = begin + size;
    kept.erase(kept.begin() + static_cast<std::ptrdiff_t>(begin), kept.begin() + static_cast<std::ptrdiff_t>(end));
  }

  // A PSN is gone from the capture, between others of its flow that are there.
  bool leaves_trace(const Capture& whole) const {
    std::set<std::pair<Stream, std::uint32_t>> psns;
    std::map<Stream, unsigned> sides;
    for (std::size_t at = 0; at < kept.size(); ++at) {
      if (!takes_a_psn(kept[at].packet)) continue;
      psns.emplace(stream_of(kept[at].packet), kept[at].packet.psn);
      sides[stream_of(kept[at].packet)] |= at < begin ? 1 : 2;
    }
    return std::any_of(&whole[begin], &whole[end], [&](const Seen& gone) {
      const Stream stream = stream_of(gone.packet);
      return takes_a_psn(gone.packet) && sides[stream] == 3 && !psns.contains({stream, gone.packet.psn});
    });
  }

  Capture kept;
  std::size_t begin = 0;
  std::size_t end = 0;
};

// How the cut captures differ from the whole ones.
struct Differences {
  std::uint64_t cuts = 0;
  std::uint64_t with_new_fault = 0;
  std::uint64_t with_fewer_pairs = 0;
};

template <typename MakeScenario>
void cut_and_judge(std::uint64_t seed, MakeScenario make, Differences& found) {
  Mix mix(seed);
  const Capture capture = mix.capture([&](std::uint64_t each) { return make(mix, each); });
  const Judged whole(capture);
  for (int i = 0; i < 5; ++i, ++found.cuts) {
    const Cut cut(capture, mix);
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << mix.describe() << ", without frames " << cut.begin + 1
                                    << " to " << cut.end << " of " << capture.size());
    const Judged judged(cut.kept);
    const std::string new_faults = judged.other_than(whole.alarms);
    found.with_new_fault += !new_faults.empty();
    found.with_fewer_pairs += judged.connections > whole.connections;
    EXPECT_TRUE(new_faults.empty() || !cut.leaves_trace(capture)) << new_faults;
    EXPECT_LE(judged.flows(), whole.flows());
    EXPECT_EQ(judged.wrong_pairs, 0U);
  }
}

TEST(Mixes, AGapInTheCaptureMakesNoNewFault) {
  for (const std::string_view name : {"random", "healthy", "reordering", "needless_resend", "receiver_not_ready",
                                      "congestion", "packet_loss", "packet_loss_before_capture", "peer_silent"}) {
    SCOPED_TRACE(name);
    const auto make = [&](Mix& mix, std::uint64_t seed) {
      return name == "random" ? traffic::make_random_scenario({.reordering = mix.share(10)}, seed)
                              : traffic::make_scenario(name, seed);
    };
    Differences found;
    // The congestion scenario is five times as long as any other.
    for (std::uint64_t seed = 1; seed <= seeds(20) / (name == "congestion" ? 5 : 1); ++seed)
      cut_and_judge(seed, make, found);
    std::cout << name << ": a new fault in " << found.with_new_fault << " and fewer pairs in " << found.with_fewer_pairs
              << " of " << found.cuts << " cuts\n";
    EXPECT_LT(found.with_new_fault * 100, 3 * found.cuts);
    EXPECT_LT(found.with_fewer_pairs * 100, 3 * found.cuts);
  }
}

}  // namespace
}  // namespace rocesniff::analysis::mixes
