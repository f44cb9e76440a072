// Retries that go unanswered: a dead peer or an MTU black hole, which holes in the capture can make look alike.

#include <random>

#include "tap.h"

namespace rocesniff::analysis {
namespace {

void fall_silent(Tap& tap, int retries, const Qp& qp = {}) {
  tap.exchange(qp, 0, 5);
  tap.send(qp, 5);
  tap.retry(qp, 5, retries);
}

// One message's packets, of which the tap is shown those that `seen` lets through.
template <typename Seen>
std::uint32_t send_message(Tap& tap, const Qp& qp, std::uint32_t psn, std::size_t size, std::size_t mtu, Seen&& seen) {
  for (std::size_t at = 0; at < size; at += mtu, ++psn) {
    const bool last = at + mtu >= size;
    const std::uint8_t opcode =
        at == 0 ? (last ? op::kSendOnly : op::kSendFirst) : (last ? op::kSendLast : op::kSendMiddle);
    const std::size_t payload = std::min(mtu, size - at);
    if (seen(payload)) tap.show(Tap::request(qp, opcode, psn, payload));
  }
  return psn;
}

Qp between(unsigned from, unsigned to) {
  Qp qp;
  qp.route.src = host(from);
  qp.route.dst = host(to);
  return qp;
}

TEST(Silence, RetriesSeenThroughWindowsAreASilentPeer) {
  for (const bool saw_an_answer : {false, true}) {
    Tap tap;
    if (saw_an_answer) tap.exchange({}, 0, 5);
    for (int retry = 0; retry < 6; ++retry) {
      tap.tracker.blind();
      tap.retry({}, 900, 1, kSecond);
    }
    EXPECT_THAT(tap.finish(), ElementsAre("peer_silent error")) << saw_an_answer;
  }
}

TEST(Silence, IsReportedAtTheThirdRetryAndEndsWithAnAnswer) {
  Tap tap;
  std::vector<Finding> taken;
  fall_silent(tap, 2);
  tap.tracker.take_findings(taken);
  EXPECT_THAT(taken, IsEmpty());
  tap.retry({}, 5, 1);
  tap.tracker.take_findings(taken);
  EXPECT_THAT(verdicts(taken), ElementsAre("peer_silent error"));
  EXPECT_EQ(tap.snapshot().active_findings.at(0).peer, host(2));
  tap.ack({}, 5);
  EXPECT_THAT(tap.finish(), ElementsAre("packet_loss warning", "peer_silent info"));
}

TEST(Silence, QuickRetriesThatRecoverAreOnlyLoss) {
  Tap tap;
  fall_silent(tap, 0);
  for (const Nanos wait : {2, 4, 8, 16}) tap.retry({}, 5, 1, wait * kMillisecond);
  tap.ack({}, 5);
  EXPECT_THAT(tap.finish(), ElementsAre("packet_loss warning"));
  EXPECT_EQ(tap.tracker.totals().timeouts, 4U);
}

TEST(Silence, ManyQpsTowardsOnePeerAreOneFinding) {
  Tap tap;
  for (std::uint32_t i = 0; i < 40; ++i) fall_silent(tap, 4, {100 + i, 200 + i});
  EXPECT_THAT(tap.finish(), ElementsAre("peer_silent error", "single_path info"));
  EXPECT_EQ(tap.tracker.findings()[0].connection_count, 40U);
  EXPECT_EQ(tap.tracker.findings()[0].count, 160U);
}

TEST(Silence, ACancelledJobRaisesNothing) {
  Tap killed;
  fall_silent(killed, 2);
  killed.tracker.tick(killed.now + kMinute);
  EXPECT_THAT(killed.finish(), IsEmpty());

  Tap disconnected;
  disconnected.connect({}, 1);
  fall_silent(disconnected, 0);
  disconnected.cm(Qp{}.route.reversed(), {.kind = wire::CmKind::kDreq, .qp = Qp{}.own});
  disconnected.retry({}, 5, 7);
  EXPECT_THAT(disconnected.finish(), IsEmpty());
}

TEST(Silence, AHostThatDoesNotAnswerNamesItself) {
  Tap tap;
  fall_silent(tap, 7, between(2, 1));
  EXPECT_THAT(tap.finish(), ElementsAre("peer_silent error"));
  EXPECT_EQ(tap.snapshot().active_findings.at(0).peer, host(1));
}

TEST(Silence, IsWithheldOnlyWhenAnswersAreLessCoveredThanRequests) {
  for (const auto& [rx, tx, findings] :
       {std::tuple(0.05, 1.0, 0U), std::tuple(0.1, 0.1, 1U), std::tuple(1.0, 0.1, 1U)}) {
    Tap tap;
    tap.tracker.set_coverage(rx, tx);
    fall_silent(tap, 7);
    EXPECT_EQ(tap.finish().size(), findings) << rx << " " << tx;
  }
}

TEST(Silence, NamesOurOwnPort) {
  Tap tap;
  fall_silent(tap, 7);
  tap.tracker.note_outage({PortOutage::Cause::kDown, tap.now - kHour, tap.now - kMinute});
  tap.tracker.note_outage({PortOutage::Cause::kPaused, tap.now - kSecond, tap.now});
  EXPECT_THAT(tap.tracker.findings().at(0).summary, HasSubstr("own port was paused"));
}

TEST(Silence, AQuietConnectionIsToldOnce) {
  Tap tap;
  std::vector<QuietConnection> quiet;
  tap.tracker.take_quiet(quiet);
  tap.exchange({0x31, 0x32}, 5000, 5);
  fall_silent(tap, 0);
  for (int i = 1; i <= 4; ++i) tap.tracker.tick(tap.now + i * kSecond);
  tap.tracker.take_quiet(quiet);
  ASSERT_EQ(quiet.size(), 1U);
  EXPECT_EQ(quiet[0].connection.b.qp, 0x22U);
}

TEST(Silence, HolesOfAWindowedCaptureNeverMakeABlackHole) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto pick = [&](std::initializer_list<std::size_t> choices) {
      return choices.begin()[random() % choices.size()];
    };
    const std::size_t size = pick({4, 700, 1024, 3000, 4096, 9000});
    const std::size_t mtu = pick({1024, 4096});
    const std::size_t hosts = pick({0, 1, 2});
    const Qp qp = hosts == 0 ? between(1, 2) : hosts == 1 ? between(2, 1) : between(3, 4);
    const bool live = random() % 2 == 0;  // A file does not say where its capture was blind.
    const std::size_t window = pick({24, 60});
    const std::size_t period = window + pick({1, 7, 90});

    Tap tap;
    std::size_t offered = 0;
    const auto in_window = [&](std::size_t) {
      if (live && offered % period == 0) tap.tracker.blind();
      return offered++ % period < window;
    };
    std::uint32_t psn = 5000;
    for (std::size_t messages = 30 + random() % 40; messages > 0; --messages) {
      psn = send_message(tap, qp, psn, size, mtu, in_window);
      if (in_window(0)) tap.ack(qp, psn - 1);
    }
    send_message(tap, qp, psn, size, mtu, in_window);
    for (int retry = 0; retry < 7; ++retry) {
      tap.now += kSecond;
      if (live) tap.tracker.blind();
      send_message(tap, qp, psn, size, mtu, [](std::size_t) { return true; });
    }

    std::vector<std::string> alarms = tap.finish();
    std::erase(alarms, "capture_gap info");
    EXPECT_THAT(alarms, ElementsAre("peer_silent error")) << "seed " << seed;
  }
}

TEST(Silence, BeyondABlackHoleOnlyShortPacketsArrive) {
  const auto fits_the_path = [](std::size_t payload) { return payload < 1400; };
  const Qp qp = between(2, 1);
  for (const bool two_messages : {false, true}) {
    for (const bool blind : {false, true}) {
      Tap tap;
      tap.exchange(qp, 0, 5, 64);
      for (int round = 0; round < 7; ++round, tap.now += kSecond) {
        if (blind) tap.tracker.blind();
        send_message(tap, qp, 5, two_messages ? 4096 : 4100, 4096, fits_the_path);
        if (two_messages) tap.send(qp, 6, 4);
        if (round == 0) tap.ack(qp, 5, wire::kNakSequence);
      }
      EXPECT_THAT(tap.finish(), ::testing::Contains("mtu_blackhole error")) << two_messages << blind;
    }
  }
}

TEST(Silence, APeerThatGetsOurAcksShowsABlackHoleThoughTheStartWasMissed) {
  const Qp own;
  const Qp far{own.far, own.own, own.route.reversed()};
  for (const bool acks_arrive : {true, false}) {
    Tap tap;
    tap.tracker.blind();
    tap.send(own, 900, 4096);
    for (std::uint32_t round = 0; round < 7; ++round) {
      tap.exchange(far, acks_arrive ? 50 + round : 50, 1, 16);
      tap.retry(own, 900, 1, 67 * kMillisecond, 4096);
    }
    const std::vector<std::string> found = tap.finish();
    EXPECT_EQ(std::ranges::count(found, "mtu_blackhole error"), acks_arrive ? 1 : 0);
    EXPECT_EQ(std::ranges::count(found, "peer_silent error"), acks_arrive ? 0 : 1);
  }
}

// Small READs, then one of three packets that is retried with only some of its responses arriving.
std::vector<std::string> retry_a_read(int rounds, bool middle_arrives) {
  Tap tap;
  for (std::uint32_t psn = 0; psn < 3; ++psn) {
    tap.read({}, psn, 64);
    tap.show(Tap::response({}, op::kReadResponseOnly, psn, 64));
  }
  for (int round = 0; round < rounds; ++round, tap.now += 270 * kMillisecond) {
    tap.read({}, 3, 5000);
    if (middle_arrives) tap.show(Tap::response({}, op::kReadResponseMiddle, 4, 2048));
    tap.show(Tap::response({}, op::kReadResponseLast, 5, 904));
  }
  return tap.finish();
}

// As recorded on Soft-RoCE, at a requester with a path MTU of 2048 on a 1500-byte link.
TEST(Silence, ABlackHoleLetsOnlyTheEndOfAReadThrough) {
  EXPECT_THAT(retry_a_read(7, false), ElementsAre("mtu_blackhole error"));
}

TEST(Silence, AReadWhoseLargePacketsArriveIsNoBlackHole) {
  EXPECT_THAT(retry_a_read(7, true), ::testing::Each(HasSubstr("packet_loss")));
  EXPECT_THAT(retry_a_read(5, true), ::testing::Contains("packet_loss warning"));
}

}  // namespace
}  // namespace rocesniff::analysis
