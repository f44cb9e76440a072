#include "rocesniff/pipeline/port_traffic.h"

#include <gtest/gtest.h>

#include <map>

#include "rocesniff/pipeline/status.h"

namespace rocesniff::pipeline {
namespace {

// A port that receives 10,000 packets of 1,000 bytes a second, with 100 marks and 20 resends among them.
class TrafficMeterTest : public testing::Test {
 protected:
  // Publishes ten times a second, and reads the card every `read_every_` times.
  PortTraffic run(int seconds, double coverage) {
    PortTraffic traffic;
    for (int step = 0; step < 10 * seconds; ++step) {
      now_ += 100 * kMillisecond;
      const auto seen = [coverage](int count) { return static_cast<std::uint64_t>(count * coverage); };
      analysis::Totals& totals = seen_.totals;
      totals.frames += seen(1000);
      totals.packets_by_direction[0] += seen(1000);
      totals.bytes_by_opcode[0][0] += seen(1'000'000);
      totals.ecn[static_cast<std::size_t>(wire::Ecn::kCe)][0] += seen(10);
      totals.resent += seen(2);
      if (counts_drops_) port_.capture.dropped = port_.capture.dropped.value_or(0) + 1000 - seen(1000);
      for (auto& [name, counter] : card_) counter.total += counter.rise;
      if (steps_++ % read_every_ == 0) read_card();
      port_.partial = coverage < 1;
      port_.traffic = std::make_shared<analysis::Snapshot>(seen_);
      traffic = meter_.update(port_, now_);
      EXPECT_GE(traffic.bytes.total[0], std::exchange(bytes_before_, traffic.bytes.total[0]));
    }
    return traffic;
  }

  void read_card() {
    auto reading = std::make_shared<host::CounterReading>();
    reading->time = now_;
    for (const host::CounterInfo& info : host::counter_table()) {
      const auto found = card_.find(info.name());
      if (found != card_.end())
        reading->values.push_back({.info = &info, .total = found->second.total, .fresh = fresh_, .time = now_});
    }
    port_.counters = reading;
  }

  struct Counter {
    std::uint64_t rise = 0;
    std::uint64_t total = 5'000'000;
  };
  std::map<std::string_view, Counter> card_{{"port_rcv_packets", {1000}},
                                            {"port_xmit_packets", {0}},
                                            {"port_rcv_data_bytes", {250'000}},
                                            {"port_xmit_data_bytes", {0}},
                                            {"np_ecn_marked_roce_packets", {10}},
                                            {"rp_cnp_handled", {3}},
                                            {"rp_cnp_ignored", {1}},
                                            {"np_cnp_sent", {5}}};
  int read_every_ = 11;
  bool fresh_ = true;
  bool counts_drops_ = false;

 private:
  TrafficMeter meter_;
  PortStatus port_;
  analysis::Snapshot seen_;
  Nanos now_ = kHour;
  int steps_ = 0;
  double bytes_before_ = 0;
};

TEST_F(TrafficMeterTest, TheCardGivesTheRatesAtAnyCoverage) {
  for (const double coverage : {1.0, 0.5, 0.0}) {
    const PortTraffic traffic = run(5, coverage);
    EXPECT_NEAR(traffic.bytes.rate(), 1e7, 1);
    EXPECT_NEAR(traffic.bytes.mean_per_second[0], 1e7, 1);
    EXPECT_NEAR(traffic.packets.rate(), 1e4, 0.01);
    EXPECT_NEAR(traffic.ce.rate(), 100, 0.01);
    EXPECT_NEAR(traffic.cnp.per_second[0], 40, 0.01);
    EXPECT_NEAR(traffic.cnp.per_second[1], 50, 0.01);
    EXPECT_FALSE(traffic.bytes.estimated);
    EXPECT_EQ(traffic.resent.estimated, coverage < 1);
  }
}

TEST_F(TrafficMeterTest, ATotalRisesEvenlyBetweenReadings) {
  for (const int steps : {11, 28}) {
    read_every_ = steps;
    double before = run(20, 0.5).bytes.total[0];
    for (int second = 0; second < 12; ++second) {
      const double total = run(1, 0.5).bytes.total[0];
      EXPECT_NEAR(total - std::exchange(before, total), 1e7, 1);
    }
  }
}

TEST_F(TrafficMeterTest, WhatTheCardDoesNotCountIsEstimated) {
  card_.erase("np_ecn_marked_roce_packets");
  const PortTraffic traffic = run(8, 0.5);
  EXPECT_NEAR(traffic.ce.rate(), 100, 0.01);
  EXPECT_NEAR(traffic.resent.rate(), 20, 0.01);
  EXPECT_TRUE(traffic.ce.estimated);
}

TEST_F(TrafficMeterTest, WithNoCardTheDropsGiveTheEstimate) {
  card_.clear();
  counts_drops_ = true;
  const PortTraffic traffic = run(8, 0.5);
  EXPECT_NEAR(traffic.bytes.rate(), 1e7, 1);
  EXPECT_TRUE(traffic.bytes.estimated);
}

TEST_F(TrafficMeterTest, AMirrorsTrafficIsCountedFromItsPackets) {
  for (auto& [name, counter] : card_) counter.rise /= 100;
  const PortTraffic traffic = run(8, 1);
  EXPECT_NEAR(traffic.bytes.rate(), 1e7, 1);
  EXPECT_NEAR(traffic.ce.rate(), 100, 0.01);
}

TEST_F(TrafficMeterTest, ACounterThatStopsAnsweringIsReplacedAndCountsNothingTwice) {
  const double before = run(5, 1).bytes.total[0];
  fresh_ = false;
  EXPECT_NEAR(run(3, 1).bytes.rate(), 1e7, 1);
  EXPECT_NEAR(run(17, 1).bytes.rate(), 1e7, 1);
  fresh_ = true;
  EXPECT_NEAR(run(5, 1).bytes.total[0] - before, 25e7, 1);
}

}  // namespace
}  // namespace rocesniff::pipeline
