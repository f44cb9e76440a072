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

  std::vector<Finding> active() const {
    std::vector<Finding> findings;
    for (const Finding& update : logged_) {
      std::erase_if(findings, [&update](const Finding& each) { return each.id == update.id; });
      if (update.active) findings.push_back(update);
    }
    return findings;
  }

  Finding only_finding() const {
    EXPECT_EQ(active().size(), 1U);
    return active().at(0);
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
  EXPECT_TRUE(active().empty());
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

TEST_F(PortHealthTest, PausesAreJudgedOverTheTimeBetweenTheirOwnReadings) {
  const auto pause_for_five_seconds = [this](std::uint64_t microseconds) {
    port_.sample.complete = false;
    tick(4);
    port_.sample.complete = true;
    pause(port_.sample.pauses_received, 100, microseconds, 1);
  };
  pause_for_five_seconds(200'000);
  EXPECT_TRUE(logged_.empty());
  pause_for_five_seconds(1'000'000);
  EXPECT_THAT(only_finding().summary, testing::HasSubstr("up to 20% of the time"));
}

TEST_F(PortHealthTest, TimeoutsThatGoOnAreAWarningAndAFailedRequestAnError) {
  for (int second = 0; second < 3; ++second) {
    EXPECT_TRUE(logged_.empty());
    *port_.sample.timeouts += 50;
    tick();
  }
  EXPECT_EQ(only_finding().kind, Kind::kTransportErrors);
  EXPECT_EQ(only_finding().severity, Severity::kWarning);
  EXPECT_EQ(only_finding().first_time, kHour + kSecond);

  ++*port_.sample.retries_exceeded;
  *port_.sample.completion_errors[0] += 128;
  *port_.sample.flushes[0] += 127;
  tick(2);
  EXPECT_EQ(only_finding().severity, Severity::kError);
  EXPECT_EQ(only_finding().count, 151U);
  EXPECT_THAT(only_finding().summary,
              testing::HasSubstr("150 ACK timeouts, 1 request out of retries, 1 failed completion."));
  tick(61);
  EXPECT_TRUE(active().empty());
}

TEST_F(PortHealthTest, AFewTimeoutsAndTheFlushesOfAnEndingJobRaiseNothing) {
  *port_.sample.timeouts += 4;
  EXPECT_EQ(tick().transport_errors.timeouts, 4U);
  // Either counter may be a little ahead when they are read.
  for (const auto& [errors, flushes] : {std::pair{9500, 10'000}, {10'900, 10'000}, {9600, 10'000}, {0, 0}}) {
    *port_.sample.completion_errors[1] += errors;
    *port_.sample.flushes[1] += flushes;
    EXPECT_FALSE(tick().transport_errors.any());
  }
  EXPECT_TRUE(logged_.empty());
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
