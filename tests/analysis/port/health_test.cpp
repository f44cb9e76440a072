#include "rocesniff/analysis/port/health.h"

#include <gmock/gmock.h>

#include "counting_port.h"

namespace rocesniff::analysis {
namespace {

class PortHealthTest : public testing::Test {
 protected:
  PortHealthTest() { tick(); }

  PortHealth::News tick(int seconds = 1) {
    PortHealth::News news;
    for (int i = 0; i < seconds; ++i) {
      const PortSample& sample = port_.next_second();
      news = health_.observe(sample, kHour + sample.time, settings_);
      logged_.insert(logged_.end(), news.findings.begin(), news.findings.end());
    }
    return news;
  }

  PortHealth::News pause(PortSample::Pauses& pauses, std::uint64_t frames, std::uint64_t microseconds, int seconds) {
    PortHealth::News news;
    for (int i = 0; i < seconds; ++i) {
      *pauses.frames[CountingPort::kLossless] += frames;
      *pauses.microseconds[CountingPort::kLossless] += microseconds;
      news = tick();
    }
    return news;
  }

  Finding only_finding() const {
    EXPECT_EQ(health_.active().size(), 1U);
    return health_.active().at(0);
  }

  CountingPort port_;
  Settings settings_;
  PortHealth health_{std::make_shared<Budget>()};
  std::vector<Finding> logged_;
};

TEST_F(PortHealthTest, OldErrorsAndOrdinaryPfcRaiseNothing) {
  pause(port_.sample.pauses_received, 5000, 10'000, 30);
  pause(port_.sample.pauses_sent, 5000, 200'000, 1);
  port_.sample.physical_errors[1] = 555;  // A counter that answers for the first time.
  tick(5);
  EXPECT_TRUE(logged_.empty());
}

TEST_F(PortHealthTest, SustainedPausesAreOneFindingThatEnds) {
  EXPECT_TRUE(pause(port_.sample.pauses_received, 100, 200'000, 5).outages.empty());
  const Finding stall = only_finding();
  EXPECT_EQ(stall.kind, Kind::kPfcStall);
  EXPECT_EQ(stall.severity, Severity::kWarning);
  EXPECT_EQ(stall.count, 500U);
  EXPECT_EQ(stall.time_cost, kSecond);
  EXPECT_EQ(stall.first_time, kHour + kSecond);
  EXPECT_THAT(stall.summary, testing::HasSubstr("priority 3"));

  tick(62);
  EXPECT_TRUE(health_.active().empty());
  EXPECT_FALSE(logged_.back().active);
  EXPECT_EQ(logged_.back().id, logged_.front().id);
}

TEST_F(PortHealthTest, AStandstillIsAnErrorAndAnOutage) {
  const auto outages = pause(port_.sample.pauses_received, 100, 990'000, 3).outages;
  EXPECT_EQ(logged_.at(0).severity, Severity::kError);
  ASSERT_EQ(outages.size(), 1U);
  EXPECT_EQ(outages[0].cause, PortOutage::Cause::kPaused);
  EXPECT_EQ(outages[0].to - outages[0].from, 3 * kSecond);
}

TEST_F(PortHealthTest, PausesThatAreNotTimedAreJudgedByNumber) {
  EXPECT_TRUE(pause(port_.sample.pauses_sent, 5000, 0, 2).outages.empty());
  EXPECT_EQ(only_finding().kind, Kind::kHostBackpressure);
}

TEST_F(PortHealthTest, AFlapCountsOnceThoughStateAndCounterDisagreeOnWhen) {
  port_.sample.link_up = false;
  tick();
  ++*port_.sample.link_downs[0];
  EXPECT_EQ(tick(100).outages.at(0).cause, PortOutage::Cause::kDown);
  EXPECT_THAT(only_finding().summary, testing::HasSubstr("still down"));
  port_.sample.link_up = true;
  tick();
  EXPECT_EQ(only_finding().count, 1U);
  EXPECT_THAT(only_finding().summary, testing::Not(testing::HasSubstr("still down")));

  *port_.sample.link_downs[0] += 2;  // Between two samples.
  tick();
  EXPECT_EQ(only_finding().count, 3U);
  EXPECT_EQ(only_finding().severity, Severity::kError);
}

TEST_F(PortHealthTest, APortThatWasNeverUpDoesNotFlap) {
  health_ = PortHealth(std::make_shared<Budget>());
  port_.sample.link_up = false;
  tick(5);
  EXPECT_TRUE(logged_.empty());
}

TEST_F(PortHealthTest, PhysicalErrorsMustComeTogether) {
  for (int i = 0; i < 5; ++i) {
    *port_.sample.physical_errors[0] += 3;
    tick(120);
  }
  EXPECT_TRUE(logged_.empty());
  for (int i = 0; i < 5; ++i) {
    *port_.sample.physical_errors[0] += 3;
    tick();
  }
  EXPECT_EQ(only_finding().kind, Kind::kPhysicalErrors);
  EXPECT_EQ(only_finding().count, 15U);
}

TEST_F(PortHealthTest, MutingEndsAFindingButNotTheOutage) {
  pause(port_.sample.pauses_received, 100, 990'000, 1);
  settings_.mutes.push_back({.kind = Kind::kPfcStall});
  EXPECT_FALSE(pause(port_.sample.pauses_received, 100, 990'000, 3).outages.empty());
  ASSERT_EQ(logged_.size(), 2U);
  EXPECT_FALSE(logged_.back().active);
}

}  // namespace
}  // namespace rocesniff::analysis
