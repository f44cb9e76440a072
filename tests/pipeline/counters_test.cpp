#include <gmock/gmock.h>

#include <map>

#include "rocesniff/pipeline/port/coverage.h"
#include "rocesniff/pipeline/port/transport_findings.h"
#include "rocesniff/pipeline/port/workload_drops.h"

namespace rocesniff::pipeline {
namespace {

using testing::HasSubstr;

TEST(CoverageMeter, SharesOutPacketsOfUnknownDirection) {
  CoverageMeter meter;
  meter.add({0, 1000, 5000, {0, 0, 0}, true});
  EXPECT_EQ(meter.coverage().rx, std::nullopt);
  meter.add({kSecond, 2000, 6000, {1000, 100, 400}, true});
  EXPECT_EQ(meter.coverage().rx, 1.0);
  EXPECT_EQ(meter.coverage().tx, 0.5);
}

TEST(CoverageMeter, NoticesASnifferThatSeesNothing) {
  CoverageMeter attached, paused;
  for (int second = 0; second < 10; ++second) {
    attached.add({second * kSecond, 100 * second, std::nullopt, {7, 0, 0}, true});
    paused.add({second * kSecond, 100 * second, std::nullopt, {7, 0, 0}, false});
  }
  EXPECT_TRUE(attached.sees_nothing());
  EXPECT_FALSE(paused.sees_nothing());
  EXPECT_FALSE(paused.saw_nothing({7, 0, 0}));
  EXPECT_EQ(paused.coverage().rx, 0.0);
  EXPECT_EQ(paused.coverage().tx, std::nullopt);
}

TEST(CoverageMeter, AShortRunIsJudgedOnceItsQueueIsDrained) {
  CoverageMeter meter;
  meter.add({0, 0, 0, {}, true});
  meter.add({kSecond, 500, 0, {}, true});
  EXPECT_FALSE(meter.sees_nothing());
  EXPECT_TRUE(meter.saw_nothing({}));
  EXPECT_FALSE(meter.saw_nothing({500, 0, 0}));
}

// Each second a port receives that many RDMA packets, frames of its own TCP, and frames for other functions.
OtherFunctions measure_others(const std::vector<std::array<std::uint64_t, 3>>& seconds) {
  OtherFunctions others;
  std::uint64_t rdma = 0, tcp = 0, wire = 0;
  Nanos time = 0;
  for (const auto& second : seconds) {
    rdma += second[0];
    tcp += second[1];
    wire += second[0] + second[1] + second[2];
    host::CounterReading reading{.time = time += kSecond};
    const std::map<std::string_view, std::uint64_t> totals = {{"port_rcv_packets", rdma},
                                                              {"port_xmit_packets", 0},
                                                              {"rx_vport_unicast_packets", tcp},
                                                              {"rx_packets_phy", wire},
                                                              {"tx_packets_phy", 0}};
    for (const host::CounterInfo& info : host::counter_table()) {
      if (totals.contains(info.name())) reading.values.push_back({&info, -1, totals.at(info.name()), true, time});
    }
    others.add(reading, {}, 0);
  }
  return others;
}

TEST(OtherFunctions, AreWhatTheWireCarriesBeyondThisFunctionsRdmaAndTcp) {
  EXPECT_EQ(measure_others({{}, {1000, 9000, 30'000}, {1000, 9000, 30'000}}).rates()[0], 30'000);
  EXPECT_FALSE(measure_others({{}, {1000, 90'000, 0}, {1000, 90'000, 0}}).any());
  EXPECT_FALSE(measure_others({{}, {0, 0, 50}, {0, 0, 50}}).any()) << "broadcasts";
  EXPECT_FALSE(measure_others({{}, {0, 0, 0}, {0, 0, 90'000}}).any()) << "a job that starts between the two reads";
}

TEST(WorkloadDrops, NeverCountTheSniffersThoughItsCounterLags) {
  WorkloadDrops drops;
  const auto own_by = [](double second) { return static_cast<std::uint64_t>(std::clamp(second, 0.0, 5.0) * 1e6); };
  for (int second = 0; second < 10; ++second) {
    const std::uint64_t workload = second >= 3 ? 49 : 40;
    drops.add({second * kSecond, workload + own_by(second), own_by(second - 0.5), second * kSecond});
    EXPECT_LE(drops.total().value_or(0), workload);
    EXPECT_EQ(drops.total().has_value(), second >= 7) << second;
  }
  EXPECT_EQ(drops.total(), 49U);
}

TEST(WorkloadDrops, AreUnknownWhileAQueueThatSharesTheCounterRunsEmpty) {
  WorkloadDrops drops;
  Nanos now = 0;
  const auto after = [&](std::uint64_t port_drops, std::uint64_t gaps, int seconds) {
    for (; seconds > 0; --seconds, now += kSecond) drops.add({now, port_drops, 0, now, true, gaps});
    return drops.total();
  };
  EXPECT_EQ(after(9, 0, 3), 9U);
  EXPECT_EQ(after(5009, 1, 2), std::nullopt);
  EXPECT_EQ(after(5009, 1, 2), 9U);
  EXPECT_EQ(after(5010, 1, 2), 10U);
}

TEST(CardErrors, GrowCoarserAndForgetNothing) {
  CardErrors errors;
  errors.add(kSecond, {});
  for (int minute = 1; minute <= 200; ++minute) {
    errors.add(minute * kMinute, {});
    errors.add(minute * kMinute + kSecond, {.timeouts = 1});
  }
  ASSERT_EQ(errors.periods.size(), CardErrors::kMostPeriods);
  EXPECT_EQ(errors.periods.front().from, kMinute);
  EXPECT_EQ(errors.periods.front().counts.timeouts, 200U - 63);
  EXPECT_EQ(errors.periods.back().from, 200 * kMinute);
}

class TransportFindingsTest : public testing::Test {
 protected:
  static analysis::Finding finding(std::uint64_t id, analysis::Kind kind, std::uint32_t qp = 0) {
    return {.id = id,
            .kind = kind,
            .severity = analysis::Severity::kError,
            .connections = {{.a = {.qp = qp}}},
            .connection_count = 1,
            .first_time = kHour,
            .last_time = kHour,
            .summary = "Trouble."};
  }

  // A request of QP 0x100 runs out of retries.
  std::vector<TransportFindings::Update> fail_request() {
    findings_.add_from_card(finding(9, analysis::Kind::kTransportErrors), {.timeouts = 7, .retries_exceeded = 1}, 0);
    return findings_.take(owners_, 0, false);
  }

  std::shared_ptr<const host::Owner> trainer_ = std::make_shared<host::Owner>(host::Owner{42, "train"});
  std::shared_ptr<const host::OwnerTable> owners_ = std::make_shared<host::OwnerTable>(
      host::OwnerTable(),
      std::vector<host::OwnedQp>{
          {.device = "mlx5_0", .port = 1, .qp = 0x100, .owner = trainer_, .failed_since = kHour},
          {.device = "mlx5_0", .port = 1, .qp = 0x101, .owner = trainer_},
          {.device = "mlx5_0", .port = 1, .qp = 0x102, .owner = trainer_, .failed_since = kMinute},
          {.device = "mlx5_1", .port = 1, .qp = 0x103, .owner = trainer_, .failed_since = kHour}},
      kHour);
  TransportFindings findings_{{"mlx5_0", 1}};
};

TEST_F(TransportFindingsTest, NameOnlyTheQpsThatFailedThenAndThere) {
  const auto updates = fail_request();
  ASSERT_EQ(updates.size(), 1U);
  EXPECT_EQ(updates[0].finding.summary, "Trouble. In the error state: QP 0x000100 of train[42].");
  EXPECT_EQ(updates[0].owner, trainer_);
}

TEST_F(TransportFindingsTest, JoinThePacketsFindingAboutTheSameQp) {
  const analysis::Finding silent = finding(1, analysis::Kind::kPeerSilent, 0x100);
  findings_.add_from_packets(silent);
  const auto updates = fail_request();
  ASSERT_EQ(updates.size(), 1U);
  EXPECT_EQ(updates[0].finding.id, 1U);
  EXPECT_THAT(findings_.add_from_packets(silent).summary, HasSubstr("7 ACK timeouts, 1 request out of retries"));
}

TEST_F(TransportFindingsTest, GiveWayToAPacketsFindingThatComesLater) {
  fail_request();
  findings_.add_from_packets(finding(1, analysis::Kind::kPeerSilent, 0x100));
  const auto updates = findings_.take(owners_, 0, false);
  ASSERT_EQ(updates.size(), 2U);
  EXPECT_THAT(updates[0].finding.summary, HasSubstr("QP 0x000100 of train[42]"));
  EXPECT_FALSE(updates[1].finding.active);
}

TEST_F(TransportFindingsTest, AreNotHiddenByAnotherQpKindOrTime) {
  findings_.add_from_packets(finding(1, analysis::Kind::kPeerSilent, 0x555));
  findings_.add_from_packets(finding(2, analysis::Kind::kPacketLoss, 0x100));
  analysis::Finding old = finding(3, analysis::Kind::kPeerSilent, 0x100);
  old.first_time = old.last_time = kHour - kMinute;
  findings_.add_from_packets(old);
  const auto updates = fail_request();
  ASSERT_EQ(updates.size(), 1U);
  EXPECT_TRUE(updates[0].finding.id == 9 && updates[0].finding.active);
}

}  // namespace
}  // namespace rocesniff::pipeline
