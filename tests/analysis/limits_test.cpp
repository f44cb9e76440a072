#include <malloc.h>

#include <map>

#include "tap.h"

namespace rocesniff::analysis {
namespace {

TEST(Limits, AMillionShortQpsPassThroughABoundedTable) {
  constexpr std::uint32_t kQps = 1'000'000;
  constexpr std::size_t kFlows = 4096;
  Tracker tracker({}, std::make_shared<Budget>(kFlows));
  std::array<wire::Frame, 2> frames{{{.wire_length = 158}, {.wire_length = 62}}};
  std::array<wire::Packet, 2> packets{{{.src = host(1), .dst = host(2), .payload_length = 100, .opcode = op::kSendOnly},
                                       {.src = host(2), .dst = host(1), .opcode = op::kAck}}};
  std::size_t heap_when_full = 0;
  for (std::uint32_t qp = 2; qp < kQps + 2; ++qp) {
    frames[0].time = frames[1].time = qp * kMicrosecond;
    packets[0].dest_qp = packets[1].dest_qp = qp;
    packets[0].udp_source_port = packets[1].udp_source_port = static_cast<std::uint16_t>(0xc000 | qp);
    tracker.consume(frames, packets);
    if (qp == kQps / 10) heap_when_full = mallinfo2().uordblks;
  }
  const Totals totals = tracker.totals();
  EXPECT_LE(totals.flows, kFlows);
  EXPECT_EQ(totals.flows + totals.evictions, 2 * kQps);
  EXPECT_EQ(totals.payload_bytes, 100 * kQps);
  EXPECT_LE(mallinfo2().uordblks, heap_when_full + (1 << 20));
  EXPECT_THAT(tracker.findings(), IsEmpty());
}

TEST(Limits, SeriesAddUpNeverFallAndGoToTheTroubled) {
  Tap tap({}, std::make_shared<Budget>(1024, 6));
  for (std::uint32_t i = 0; i < 20; ++i) tap.exchange({100 + i, 200 + i}, 0, 3);
  const Snapshot before = tap.snapshot();
  std::uint64_t packets = before.other.packets;
  for (const FlowSeries& series : before.series) packets += series.counts.packets;
  EXPECT_EQ(before.series.size(), 6U);
  EXPECT_EQ(packets, 120U);

  const Qp troubled{119, 219};
  tap.send(troubled, 3);
  tap.retry(troubled, 3, 2);
  tap.exchange({118, 218}, 3, 3000);
  const Snapshot after = tap.snapshot();
  std::map<std::uint32_t, SeriesCounts> by_qp;
  for (const FlowSeries& series : after.series) by_qp[series.qp] = series.counts;
  EXPECT_EQ(by_qp.size(), 6U);
  EXPECT_EQ(by_qp[219].resent, 2U);
  EXPECT_GT(by_qp[218].packets, 0U);
  EXPECT_GE(after.other.packets, before.other.packets);
}

TEST(Limits, ALatePortGetsItsPartOfTheBudget) {
  const auto budget = std::make_shared<Budget>(64, 8);
  Tap early({}, budget);
  Tap late({}, budget);
  for (std::uint32_t i = 0; i < 100; ++i) early.exchange({100 + i, 300 + i}, 0, 1);
  for (std::uint32_t round = 0; round < 20; ++round) {
    for (std::uint32_t i = 0; i < 10; ++i) late.exchange({100 + i, 300 + i}, round, 1);
    late.now += kSecond;
    early.tracker.tick(early.now);
    early.snapshot();
  }
  EXPECT_EQ(late.tracker.totals().flows, 20U);
  EXPECT_LE(early.tracker.totals().flows, 44U);
  EXPECT_EQ(late.snapshot().series.size(), 4U);
  EXPECT_EQ(early.snapshot().series.size(), 4U);
}

TEST(Limits, EveryScrapeWithinAMinuteSeesTheBusiestMillisecond) {
  Tap tap;
  for (std::uint32_t psn = 0; psn < 50; ++psn) tap.send({}, psn, 1000);
  const std::uint64_t burst = tap.tracker.totals().bytes;
  tap.now += 30 * kSecond;
  tap.send({}, 50);
  EXPECT_EQ(tap.snapshot().totals.recent_peak.bytes, burst);
  tap.tracker.tick(tap.now + 29 * kSecond);
  EXPECT_EQ(tap.snapshot().totals.recent_peak.bytes, burst);
  tap.tracker.tick(tap.now + 40 * kSecond);
  EXPECT_LT(tap.snapshot().totals.recent_peak.bytes, burst);
  EXPECT_EQ(tap.snapshot().totals.peak.bytes, burst);
}

}  // namespace
}  // namespace rocesniff::analysis
