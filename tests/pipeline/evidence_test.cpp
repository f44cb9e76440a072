// What an overloaded port sheds, keeps and counts.

#include "paths.h"
#include "rocesniff/traffic/scenario.h"
#include "rocesniff/wire/build.h"
#include "rocesniff/wire/psn.h"

namespace rocesniff::pipeline {
namespace {

TEST(Evidence, TroubleInTheMidstOfRunsIsCountedAlikeWhicheverPathEachBatchTakes) {
  for (std::uint32_t seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Slices slices;
    const traffic::Scenario mixed = traffic::make_random_scenario({.loss = seed % 3 * 0.002}, seed);
    for (const wire::Frame& frame : mixed.recording.frames()) slices.add(frame);
    slices.add_load({.qps = 1 + seed % 4, .cnp_share = seed % 2 * 0.001}, 4000, slices.frames.front().time, 500);
    std::vector<wire::Frame>& frames = slices.frames;
    for (int mishap = 0; mishap < 4; ++mishap) {
      const auto from = static_cast<std::ptrdiff_t>(random() % (frames.size() - 40));
      const auto to = from + static_cast<std::ptrdiff_t>(1 + random() % 39);
      if (mishap % 2 == 0) {
        frames.erase(frames.begin() + from, frames.begin() + to);
        continue;
      }
      // They come again after a timeout.
      const std::vector again(frames.begin() + from, frames.begin() + to);
      for (auto later = frames.insert(frames.begin() + to, again.begin(), again.end()); later != frames.end(); ++later)
        later->time += 67 * kMillisecond;
    }
    const Followed full = follow(frames, Path::kFull, false);
    const Followed any = follow(frames, Path::kAnyForEachBatch, false);
    EXPECT_EQ(any.figures, full.figures);
    EXPECT_EQ(any.findings, full.findings);
    EXPECT_LT(any.kept.size(), full.kept.size());
  }
}

TEST(Evidence, ManyFlowsAreStillShedAndCounted) {
  Slices slices;
  slices.add_load({.qps = 3000}, 30'000, kHour, 100);
  slices.add_load({.payload = 2048, .qps = 1, .ipv6 = true}, 3000, kHour + kSecond, 100);
  const Followed evidence = follow(slices.frames, Path::kEvidence, false);
  EXPECT_EQ(evidence.figures, follow(slices.frames, Path::kFull, false).figures);
  EXPECT_LT(evidence.kept.size(), 31'000U);
}

// A request each microsecond for 20 ms, and an ACK for every fourth, 30.5 microseconds after it.
Slices pipelined_sends(std::optional<std::uint32_t> refused = {}) {
  const wire::Route route = route_between("192.0.2.1", "192.0.2.2");
  Slices slices;
  for (std::uint32_t i = 0; i < 20'000 && i <= refused.value_or(i); ++i) {
    wire::PacketSpec send{.route = route, .payload = traffic::filler_payload(256)};
    send.headers.bth = {.opcode = wire::op::kSendOnly, .dest_qp = 0x100};
    send.headers.bth.psn = (0xffe000 + i) & wire::kPsnMask;
    send.headers.bth.ack_request = i % 4 == 0;
    slices.add(wire::Frame::whole(wire::build(send), kHour + i * kMicrosecond));
    if (i % 4 != 0) continue;
    wire::PacketSpec ack{.route = route.reversed()};
    ack.headers.bth = {.opcode = wire::op::kAck, .dest_qp = 0x200};
    ack.headers.bth.psn = send.headers.bth.psn;
    ack.headers.aeth.syndrome = i == refused ? wire::kNakSequence + 2 : i / 4 % 32;
    slices.add(wire::Frame::whole(wire::build(ack), kHour + i * kMicrosecond + 30'500));
  }
  std::ranges::stable_sort(slices.frames, {}, &wire::Frame::time);
  return slices;
}

TEST(Evidence, HealthyAcksAreShedYetLatencyIsSampledEachMillisecond) {
  const Slices slices = pipelined_sends();
  const Followed evidence = follow(slices.frames, Path::kEvidence, false);
  EXPECT_EQ(evidence.totals.packets, 25'000U);
  EXPECT_LT(evidence.kept.size(), 600U);
  const analysis::Latency latency = evidence.connections.at(0).a_to_b.ack_latency;
  EXPECT_GE(latency.samples, 20U);
  EXPECT_NEAR(latency.mean(), 30'500, 16);
}

TEST(Evidence, ANakAmongShedAcksIsKeptAndNamed) {
  const Followed evidence = expect_same_results(pipelined_sends(10'504).frames);
  EXPECT_THAT(evidence.findings, testing::ElementsAre(testing::StartsWith("remote_error")));
}

}  // namespace
}  // namespace rocesniff::pipeline
