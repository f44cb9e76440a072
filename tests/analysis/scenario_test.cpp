#include "rocesniff/traffic/scenario.h"

#include <rapidcheck/gtest.h>

#include <random>
#include <set>
#include <tuple>

#include "tap.h"

namespace rocesniff::analysis {
namespace {

struct Outcome {
  Totals totals;
  std::vector<Finding> findings;
  std::vector<Connection> connections;
};

// As a live port would deliver it, if `batch` is given: in small batches, with ticks, and with no end.
Outcome play(const std::vector<wire::Frame>& frames, const Settings& settings = {}, std::size_t batch = 0,
             wire::Link link = wire::Link::kEthernet) {
  wire::DecodeOptions options{.link = link};
  options.local = traffic::Site{}.local();
  std::vector<wire::Packet> packets(frames.size());
  wire::decode(frames, options, packets);
  Tracker tracker(settings, std::make_shared<Budget>(256), Tracker::Keep::kEnded);
  if (batch == 0) {
    tracker.consume(frames, packets);
    tracker.finish();
  }
  for (std::size_t at = 0; batch != 0 && at < frames.size(); at += batch) {
    const std::size_t count = std::min(batch, frames.size() - at);
    tracker.tick(frames[at].time);
    tracker.consume({&frames[at], count}, {&packets[at], count});
  }
  for (Nanos later = kSecond; batch != 0 && later < 30 * kSecond; later += kSecond)
    tracker.tick(frames.back().time + later);
  return {tracker.totals(), tracker.findings(), tracker.connections()};
}

// The plain definitions, with a set of all that was seen.
std::pair<std::uint64_t, std::uint64_t> payload_and_resent(const std::vector<wire::Frame>& frames) {
  std::set<std::tuple<wire::Address, std::uint32_t, std::uint32_t, bool>> seen;
  std::pair<std::uint64_t, std::uint64_t> counts;
  for (const wire::Frame& frame : frames) {
    const wire::Packet packet = wire::decode(frame);
    const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
    if (packet.has(wire::Packet::kMad) || !(info.is_request() || info.operation == wire::Operation::kReadResponse))
      continue;
    const bool first = seen.emplace(packet.src, packet.dest_qp, packet.psn, info.is_request()).second;
    (first ? counts.first : counts.second) += first ? packet.payload_length : 1;
  }
  return counts;
}

std::vector<std::string> summaries(const Outcome& outcome) {
  std::vector<std::string> out;
  for (const Finding& finding : outcome.findings) out.push_back(finding.summary);
  std::sort(out.begin(), out.end());
  return out;
}

bool blames_network(const Outcome& outcome) {
  return !outcome.findings.empty() && outcome.findings[0].severity > Severity::kInfo;
}

TEST(Scenarios, EachGivesItsFindingAndItsTotalsLiveAndFromAFile) {
  for (const traffic::ScenarioInfo& info : traffic::scenario_list()) {
    for (std::uint64_t seed = 1; seed <= 3; ++seed) {
      SCOPED_TRACE(std::string(info.name) + " " + std::to_string(seed));
      const traffic::Scenario scenario = traffic::make_scenario(info.name, seed);
      const std::vector<wire::Frame> frames = scenario.recording.frames();
      Settings settings;
      if (info.finding == "wrong_traffic_class") settings.expect_dscp("26");
      const Outcome outcome = play(frames, settings);
      EXPECT_EQ(outcome.findings.empty() ? "" : name(outcome.findings[0].kind), info.finding);
      EXPECT_EQ(outcome.totals.payload_bytes, scenario.totals.payload_bytes);
      EXPECT_EQ(outcome.totals.resent, payload_and_resent(frames).second);
      EXPECT_EQ(outcome.totals.seq_naks, scenario.totals.seq_naks);
      EXPECT_EQ(outcome.totals.rnr_naks, scenario.totals.rnr_naks);
      EXPECT_EQ(outcome.totals.timeouts, scenario.totals.timeouts);
      EXPECT_EQ(summaries(play(frames, settings, seed)), summaries(outcome));
    }
  }
}

TEST(Scenarios, FecnIsACongestionMark) {
  const traffic::Scenario scenario = traffic::make_scenario("congestion", 1, {.encap = wire::Encap::kInfiniBand});
  const Outcome outcome = play(scenario.recording.frames(), {}, 0, wire::Link::kInfiniBand);
  EXPECT_GT(scenario.totals.ce, 0U);
  EXPECT_EQ(outcome.totals.count(wire::Ecn::kCe), scenario.totals.ce);
  EXPECT_THAT(verdicts(outcome.findings), ElementsAre("congestion warning"));
}

double share_up_to(int percent) { return *rc::gen::resize(100, rc::gen::inRange(0, percent + 1)) / 100.0; }
std::uint64_t any_seed() { return *rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>()); }

RC_GTEST_PROP(RandomMishaps, GoodputAndResendsAreExactInAWholeCapture, ()) {
  const traffic::Mishaps mishaps{.loss = share_up_to(5),
                                 .reordering = *rc::gen::arbitrary<bool>() ? share_up_to(10) : 0};
  const traffic::Scenario scenario = traffic::make_random_scenario(mishaps, any_seed());
  const std::vector<wire::Frame> frames = scenario.recording.frames();
  const Outcome outcome = play(frames);
  RC_ASSERT(outcome.totals.payload_bytes == scenario.totals.payload_bytes);
  // A resend that is overtaken at once has an old IP ID, just as a mirror's copy has.
  RC_ASSERT(outcome.totals.resent + outcome.totals.duplicates == payload_and_resent(frames).second);
  RC_ASSERT(outcome.totals.duplicates == 0U || mishaps.reordering > 0);
  RC_ASSERT(outcome.totals.seq_naks == scenario.totals.seq_naks);
  RC_ASSERT(scenario.totals.seq_naks == 0U || blames_network(outcome));
}

RC_GTEST_PROP(RandomMishaps, TheCapturesDropsAreNeverBlamedOnTheNetwork, ()) {
  const traffic::Mishaps mishaps{.reordering = share_up_to(10), .capture_drops = share_up_to(80)};
  const traffic::Scenario scenario = traffic::make_random_scenario(mishaps, any_seed());
  const Outcome outcome = play(scenario.recording.frames());
  RC_ASSERT(!blames_network(outcome));
  RC_ASSERT(outcome.totals.resent == 0U);
  for (const Connection& found : outcome.connections) {
    const auto is_it = [&](const traffic::TrueConnection& real) {
      return std::minmax(real.local_qp, real.remote_qp) == std::minmax(*found.a.qp, *found.b.qp);
    };
    RC_ASSERT(found.paired_by == PairedBy::kNone ||
              std::any_of(scenario.connections.begin(), scenario.connections.end(), is_it));
  }
}

// Nonsense from a few QPs, in a table too small for them, reaches every rule in every state.
TEST(Nonsense, KeepsTheAccountsStraight) {
  std::mt19937 random(1);
  const auto pick = [&](std::uint32_t below) { return static_cast<std::uint32_t>(random() % below); };
  Tap tap({}, std::make_shared<Budget>(10, 4));
  for (int step = 0; step < 40'000; ++step) {
    Qp qp{2 + pick(3), 2 + pick(3)};
    if (pick(2) == 0) qp.route = qp.route.reversed();
    qp.route.traffic_class = static_cast<std::uint8_t>(pick(8));
    qp.route.ip_id = static_cast<std::uint16_t>(pick(3));
    const auto opcode = static_cast<std::uint8_t>(pick(20) == 0 ? pick(256) : pick(20));
    const std::uint32_t psn = pick(50) == 0 ? pick(1 << 24) : step / 40 + pick(6);
    wire::PacketSpec spec =
        Tap::request(qp, opcode, psn, wire::opcode_info(opcode).has(wire::header::kPayload) ? 256 << pick(5) : 0);
    spec.headers.aeth.syndrome = static_cast<std::uint8_t>(pick(4) * 32 + pick(2));
    spec.headers.reth.length = pick(30) == 0 ? 0xffffffff : pick(5000);
    tap.show(pick(30) == 0 ? wire::cnp_for(qp.route, qp.far) : spec, pick(30) == 0);
    if (pick(100) == 0)
      tap.cm(qp.route,
             {.kind = static_cast<wire::CmKind>(0x10 + pick(9)), .local_id = 1, .remote_id = 1, .qp = qp.own});
    if (pick(500) == 0) tap.connect(qp, 1);
    if (pick(20) == 0) tap.tracker.tick(tap.now += (Nanos{1} << pick(36)) - kMillisecond);
    if (pick(2000) == 0) tap.tracker.restart();
  }
  tap.finish();
  const Totals totals = tap.tracker.totals();
  EXPECT_EQ(totals.frames, totals.packets + totals.non_rdma + totals.malformed);
  std::uint64_t payload = 0;
  for (const Connection& connection : tap.tracker.connections()) payload += connection.total(&Traffic::payload_bytes);
  EXPECT_EQ(payload, totals.payload_bytes);
  EXPECT_LE(tap.snapshot().other.packets, totals.packets);
}

}  // namespace
}  // namespace rocesniff::analysis
