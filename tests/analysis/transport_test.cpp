#include "tap.h"

namespace rocesniff::analysis {
namespace {

void lose_one(Tap& tap, const Qp& qp = {}, std::uint32_t psn = 10) {
  tap.exchange(qp, psn - 2, 2);
  tap.send(qp, psn + 1);
  tap.ack(qp, psn, wire::kNakSequence);
  tap.exchange(qp, psn, 2);
}

TEST(Transport, MeasuresMessagesAndLatency) {
  Tap tap;
  tap.show(Tap::request({}, op::kWriteFirst, 0xffffff, 2048));
  tap.show(Tap::request({}, op::kWriteLast, 0, 5));
  tap.ack({}, 0);
  tap.exchange({}, 1, 1);
  const Connection connection = tap.tracker.connections().at(0);
  EXPECT_EQ(connection.mtu, 2048U);
  EXPECT_EQ(connection.a_to_b.messages, 2U);
  EXPECT_EQ(connection.a_to_b.smallest_message, 100U);
  EXPECT_EQ(connection.a_to_b.largest_message, 2053U);
  EXPECT_EQ(connection.a_to_b.ack_latency.samples, 2U);
  EXPECT_EQ(connection.a_to_b.ack_latency.mean(), 10 * kMicrosecond);
}

TEST(Transport, AReadTakesManyPsnsBeforeTheMtuIsKnown) {
  Tap tap;
  tap.read({}, 0, 1024);
  tap.send({}, 2);
  tap.show(Tap::response({}, op::kReadResponseFirst, 0, 512));
  tap.show(Tap::response({}, op::kReadResponseLast, 1, 512));
  tap.ack({}, 2);
  EXPECT_THAT(tap.finish(), IsEmpty());
  EXPECT_EQ(tap.tracker.totals().payload_bytes, 1124U);
}

TEST(Transport, ARequestLostBehindAReadOfUnknownSpanIsNewWhenItComes) {
  Tap tap;
  tap.read({}, 0, 2048);
  tap.send({}, 3);
  tap.show(Tap::response({}, op::kReadResponseFirst, 0, 1024));
  tap.show(Tap::response({}, op::kReadResponseLast, 1, 1024));
  tap.ack({}, 2, wire::kNakSequence);
  tap.exchange({}, 2, 2);
  EXPECT_THAT(tap.finish(), ElementsAre("packet_loss warning"));
  EXPECT_EQ(tap.tracker.findings()[0].where, Where::kBeforeCapture);
  EXPECT_EQ(tap.tracker.totals().payload_bytes, 2248U);
}

TEST(Transport, TheFirstReadResponseMayBeTheOneThatIsLost) {
  Tap tap;
  tap.read({}, 0, 100);
  tap.exchange({}, 1, 1);
  for (const std::uint32_t psn : {2, 0}) {
    tap.read({}, psn, 100);
    tap.show(Tap::response({}, op::kReadResponseOnly, psn, 100));
  }
  EXPECT_THAT(tap.finish(), ElementsAre("packet_loss warning"));
  EXPECT_EQ(tap.tracker.totals().payload_bytes, 300U);
}

TEST(Transport, AnAckMayBeRecordedBeforeItsRequest) {
  Tap tap;
  tap.exchange({}, 0, 1);
  tap.ack({}, 1);
  tap.send({}, 1);
  tap.now += 5 * kSecond;
  tap.exchange({}, 2, 1);
  EXPECT_THAT(tap.finish(), IsEmpty());
  EXPECT_EQ(tap.tracker.connections().at(0).a_to_b.ack_latency.max, 10 * kMicrosecond);
}

TEST(Transport, AMirrorsCopiesAreNeitherResendsNorMoreNaks) {
  Tap tap;
  tap.copies = 2;
  lose_one(tap);
  EXPECT_THAT(tap.finish(), ElementsAre("packet_loss warning"));
  const Totals totals = tap.tracker.totals();
  EXPECT_EQ(totals.resent, 1U);
  EXPECT_EQ(totals.seq_naks, 1U);
  EXPECT_EQ(totals.payload_bytes, 400U);
}

TEST(Transport, AMirrorThatAGapHidAtFirstIsNoLoss) {
  Tap tap;
  tap.exchange({}, 0, 2);  // A gap takes the copies of these, and all of the next eight.
  for (std::uint32_t psn = 10; psn < 60; ++psn) {
    tap.send({}, psn);
    if (psn >= 14) tap.send({}, psn - 4);
  }
  for (std::uint32_t psn = 56; psn < 60; ++psn) tap.send({}, psn);
  tap.copies = 2;
  tap.ack({}, 59);
  EXPECT_THAT(tap.finish(), ElementsAre("capture_gap info"));
}

TEST(Transport, OneDirectionShowsLossButNoSilence) {
  Tap tap;
  for (const std::uint32_t psn : {0, 1, 3, 4, 2, 3, 4, 5}) tap.send({}, psn);
  EXPECT_THAT(tap.finish(), ElementsAre("packet_loss warning"));
  EXPECT_EQ(tap.tracker.findings()[0].where, Where::kBeforeCapture);
  EXPECT_EQ(tap.tracker.totals().resent, 2U);
  EXPECT_EQ(tap.tracker.totals().timeouts, 0U);
}

TEST(Transport, ANakCountsThoughTheCaptureWasBlind) {
  Tap tap;
  tap.tracker.blind();
  lose_one(tap);
  EXPECT_THAT(tap.finish(), ElementsAre("packet_loss warning"));
  EXPECT_THAT(tap.tracker.findings()[0].frames, ElementsAre(5, 6));
}

TEST(Transport, AnRnrNakThatTheCaptureDroppedIsNoLoss) {
  for (const bool draws_sequence_nak : {false, true}) {
    Tap tap;
    tap.exchange({}, 0, 5);
    for (std::uint32_t psn = 5; psn < 8; ++psn) {
      tap.send({}, psn);
      psn == 6 ? tap.tracker.blind() : void(tap.ack({}, psn, wire::kRnrNak));
      if (draws_sequence_nak) tap.ack({}, psn, wire::kNakSequence);
      tap.retry({}, psn, 1, 656 * kMillisecond);
      tap.ack({}, psn);
    }
    EXPECT_THAT(tap.finish(), ElementsAre("receiver_not_ready warning"));
    EXPECT_EQ(tap.tracker.totals().timeouts, 0U);
  }
}

TEST(Transport, OnlyAnUnexplainedGapIsReported) {
  for (const bool blind : {false, true}) {
    Tap tap;
    tap.exchange({}, 0, 5);
    if (blind) tap.tracker.blind();
    tap.exchange({}, 500, 5);
    EXPECT_EQ(tap.finish(), blind ? std::vector<std::string>{} : std::vector<std::string>{"capture_gap info"});
    EXPECT_EQ(tap.tracker.connections().at(0).a_to_b.uncaptured, 495U);
  }
}

TEST(Transport, APauseOrThinningLeavesNoFinding) {
  Tap paused;
  paused.exchange({}, 1000, 5);
  paused.tracker.restart();
  paused.now = 0;
  paused.exchange({}, 900, 5);
  EXPECT_THAT(paused.finish(), IsEmpty());
  EXPECT_EQ(paused.tracker.totals().resent, 0U);

  Tap thinned;
  thinned.tracker.set_thinned(true);
  thinned.exchange({}, 0, 5);
  thinned.exchange({}, 500, 5);
  EXPECT_THAT(thinned.finish(), IsEmpty());
}

TEST(Transport, OneLongRnrWaitIsAWarningWithItsCost) {
  Tap tap;
  tap.send({}, 0);
  EXPECT_TRUE(tap.ack({}, 0, wire::kRnrNak).has(Tag::kNotable));
  tap.retry({}, 0, 1, 656 * kMillisecond);
  tap.ack({}, 0);
  EXPECT_THAT(tap.finish(), ElementsAre("receiver_not_ready warning"));
  EXPECT_NEAR(to_seconds(tap.tracker.findings()[0].time_cost), 0.656, 0.001);
  EXPECT_EQ(tap.tracker.totals().timeouts, 0U);
}

TEST(Transport, TimeoutsInARowAreNeedlessOnlyIfTheAnswersAreSlow) {
  for (const auto& [delay, verdict] :
       {std::pair(Nanos{0}, "packet_loss warning"), std::pair(30 * kMillisecond, "needless_resend warning")}) {
    Tap tap;
    tap.exchange({}, 0, 5);
    for (std::uint32_t psn = 5; psn < 8; ++psn) {
      tap.send({}, psn);
      tap.retry({}, psn, 1);
      tap.now += delay;
      tap.ack({}, psn);
    }
    EXPECT_THAT(tap.finish(), ElementsAre(verdict));
  }
}

TEST(Integrity, OneDamagedPacketIsCorruptionAndNotLoss) {
  Tap tap;
  tap.exchange({}, 0, 5);
  tap.show(Tap::request({}, op::kSendOnly, 5, 100), true);
  tap.send({}, 6);
  tap.ack({}, 5, wire::kNakSequence);
  tap.exchange({}, 5, 2);
  EXPECT_THAT(tap.finish(), ElementsAre("icrc_errors warning"));
}

TEST(Congestion, ACnpIsChargedToTheFlowThatItSlows) {
  Tap tap;
  Qp marked;
  marked.route.traffic_class |= 3;
  tap.exchange({}, 0, 5);
  tap.send(marked, 5);
  tap.show(wire::cnp_for(marked.route.reversed(), marked.own));
  for (const FlowSeries& series : tap.snapshot().series)
    EXPECT_EQ(series.counts.cnp, series.qp == marked.far ? 1U : 0U);
  const Traffic data = tap.tracker.connections().at(0).a_to_b;
  EXPECT_EQ(data.cnp, 1U);
  EXPECT_EQ(data.ce_to_cnp.max, 10 * kMicrosecond);
  EXPECT_THAT(tap.finish(), IsEmpty());
}

// Bursts of eight packets, every fourth of them marked and answered, with a wait after each burst.
std::vector<std::string> congested_bursts(Nanos wait_before, Nanos wait_after) {
  Tap tap;
  Qp marked;
  marked.route.traffic_class |= 3;
  for (std::uint32_t psn = 0; psn < 400; ++psn) {
    const std::uint8_t opcode = psn % 8 == 0 ? op::kWriteFirst : psn % 8 == 7 ? op::kWriteLast : op::kWriteMiddle;
    tap.show(Tap::request(psn % 4 == 1 ? marked : Qp{}, opcode, psn, 256));
    if (psn % 4 == 1) tap.show(wire::cnp_for(marked.route.reversed(), marked.own));
    if (psn % 8 != 7) continue;
    tap.ack({}, psn);
    tap.now += psn < 100 ? wait_before : wait_after;
  }
  return tap.finish();
}

TEST(Congestion, IsAWarningOnlyWhenTheRateFalls) {
  EXPECT_THAT(congested_bursts(200 * kMicrosecond, 200 * kMicrosecond), ElementsAre("congestion info"));
  EXPECT_THAT(congested_bursts(0, 300 * kMicrosecond), ElementsAre("congestion warning"));
  EXPECT_THAT(congested_bursts(0, 5 * kMillisecond), ElementsAre("congestion info")) << "the application idles";
}

TEST(Settings, ThresholdsAndMutesDecideWhatIsReported) {
  const auto findings_with = [](void (Settings::*apply)(std::string_view), std::string_view text) {
    Settings settings;
    (settings.*apply)(text);
    Tap tap(settings);
    lose_one(tap);
    return tap.finish().size();
  };
  EXPECT_EQ(findings_with(&Settings::set_threshold, "loss_events=2"), 0U);
  EXPECT_EQ(findings_with(&Settings::mute, "packet_loss"), 0U);
  EXPECT_EQ(findings_with(&Settings::mute, "192.0.2.2"), 0U);
  EXPECT_EQ(findings_with(&Settings::mute, "packet_loss@192.0.2.3"), 1U);
  EXPECT_EQ(findings_with(&Settings::mute, "incast@192.0.2.2"), 1U);
  EXPECT_ANY_THROW(Settings{}.mute("packet_los"));
  EXPECT_ANY_THROW(Settings{}.set_threshold("loss_events"));
  EXPECT_ANY_THROW(Settings{}.expect_dscp("106"));
  for (const ThresholdInfo& info : threshold_table()) {
    Settings settings;
    settings.set_threshold(std::string(info.name) + "=" + info.value_in({}));
    EXPECT_EQ(settings.thresholds.*info.field, Thresholds{}.*info.field) << info.name;
  }
}

TEST(Findings, OneThatStopsIsOverAndTheNextIsAnother) {
  Tap tap;
  std::vector<Finding> taken;
  tap.tracker.set_system_offset(kHour);
  lose_one(tap);
  tap.tracker.take_findings(taken);
  tap.tracker.tick(tap.now += 2 * kMinute);
  tap.tracker.take_findings(taken);
  lose_one(tap, {}, 14);
  tap.tracker.take_findings(taken);
  ASSERT_EQ(taken.size(), 3U);
  EXPECT_NEAR(to_seconds(taken[0].first_time), 4600, 0.001);
  EXPECT_EQ(taken[1].id, taken[0].id);
  EXPECT_FALSE(taken[1].active);
  EXPECT_NE(taken[2].id, taken[0].id);
  EXPECT_EQ(tap.tracker.totals().findings[index(Kind::kPacketLoss)], 2U);
}

}  // namespace
}  // namespace rocesniff::analysis
