#include "rocesniff/capture/verbs/port_clock.h"

#include <gtest/gtest.h>

#include <random>
#include <utility>
#include <vector>

namespace rocesniff::capture::verbs {
namespace {

constexpr std::uint64_t kMask41 = (std::uint64_t{1} << 41) - 1;

// A card and a host whose clocks the test moves. Times come out on the steady clock, so the truth is `steady`.
class ClockBench {
 public:
  struct Card {
    std::uint64_t kilohertz = 1'000'000;
    std::uint64_t first_cycles = 123'456'789'000;
    std::int64_t drift_ppm = 0;
    bool readable = true;
    Nanos noise = 0;
  };

  explicit ClockBench(Card card) : card_(card), clock(steady, 0, reading(), [this] { return reading(); }) {}

  // Polls ten times a second, as an idle source is.
  void idle(Nanos duration, Nanos step = 100 * kMillisecond) {
    for (const Nanos end = steady + duration; steady < end;) {
      pass(step);
      clock.observe(reading(), steady);
      const Nanos before = clock.now();
      clock.stamp({}, steady);
      ASSERT_GE(clock.now(), before);
    }
  }

  void pass(Nanos time) {
    steady += time;
    counted_ += time + time * card_.drift_ppm / 1'000'000;
  }
  void leap(Nanos time) { counted_ += time; }
  Nanos frame() { return frame_stamped(cycles()); }

  Nanos frame_stamped(std::uint64_t stamp) {
    wire::Frame one{.time = static_cast<Nanos>(stamp)};
    clock.stamp({&one, 1}, steady);
    EXPECT_GE(one.time, last_port_time_);
    last_port_time_ = one.time;
    return one.time + clock.steady_offset();
  }

  ClockReading reading() {
    ClockReading result{.scale = CounterScale::from_frequency(card_.kilohertz, kMask41)};
    const Nanos error = std::uniform_int_distribution<Nanos>(-card_.noise, card_.noise)(random_);
    if (card_.readable) result = {result.scale, cycles(), steady + error, card_.noise};
    return result;
  }

  std::uint64_t cycles() const {
    return (card_.first_cycles + static_cast<std::uint64_t>(__int128{counted_} * card_.kilohertz / 1'000'000)) &
           kMask41;
  }

 private:
  Card card_;
  Nanos counted_ = 0;
  Nanos last_port_time_ = 0;
  std::mt19937 random_{1};

 public:
  Nanos steady = 1000 * kSecond;
  PortClock clock;
};

TEST(PortClock, GapsSurviveExactlyWhileTheCardLeapsAheadAndWraps) {
  for (const std::uint64_t kilohertz : {1'000'000, 156'250}) {
    ClockBench bench({.kilohertz = kilohertz, .first_cycles = kMask41 - 1000, .noise = 3 * kMicrosecond});
    Nanos previous = bench.frame();
    for (int round = 0; round < 40; ++round) {
      for (const Nanos gap : {Nanos{32}, 64 * kMicrosecond, 9 * kSecond, 25 * kMinute}) {
        bench.leap(gap);
        bench.steady += 20 * kMillisecond;
        bench.clock.observe(bench.reading(), bench.steady);
        const Nanos time = bench.frame();
        ASSERT_EQ(time - previous, gap) << kilohertz << " kHz, round " << round;
        previous = time;
      }
    }
  }
}

TEST(PortClock, NoisyReadingsMoveNothing) {
  ClockBench bench({.noise = 20 * kMicrosecond});
  const Nanos first_error = bench.frame() - bench.steady;
  for (int second = 0; second < 30; ++second) {
    bench.idle(kSecond);
    ASSERT_EQ(bench.frame() - bench.steady, first_error);
  }
}

TEST(PortClock, FollowsDriftWithoutRunningBackwards) {
  for (const int ppm : {-500, 500}) {
    ClockBench bench({.drift_ppm = ppm});
    Nanos previous = 0;
    for (int tenth = 0; tenth < 600; ++tenth) {
      previous = std::max(previous, bench.frame());
      bench.idle(100 * kMillisecond);
      for (int i = 0; i < 10; ++i) {
        bench.pass(10);
        const Nanos time = bench.frame();
        ASSERT_GE(time, previous);
        previous = time;
      }
    }
    EXPECT_NEAR(previous, bench.steady, 200 * kMicrosecond) << "30 ms of drift at " << ppm << " ppm";
  }
}

TEST(PortClock, AQuietLinkHidesNoWrap) {
  for (const bool readable : {true, false}) {
    ClockBench bench({.drift_ppm = readable ? 50 : 0, .readable = readable});
    bench.frame();
    bench.idle(3 * kHour, kSecond);
    EXPECT_NEAR(bench.frame(), bench.steady, kMillisecond);
    EXPECT_NEAR(bench.clock.now() + bench.clock.steady_offset(), bench.steady, kMillisecond);
  }
}

TEST(PortClock, RecoversFromStepsOfTheCounter) {
  for (const Nanos step : {-10 * kMinute, -37 * kSecond, -300 * kMillisecond, 37 * kSecond, 10 * kMinute}) {
    for (const bool busy : {true, false}) {
      ClockBench bench({});
      bench.frame();
      bench.idle(5 * kSecond);
      bench.leap(step);
      for (int tenth = 0; tenth < 25; ++tenth) {
        bench.idle(100 * kMillisecond);
        if (busy) bench.frame();
      }
      EXPECT_NEAR(bench.frame(), bench.steady, kMillisecond) << step << (busy ? " busy" : " idle");
      EXPECT_TRUE(bench.clock.uses_hardware());
    }
  }
}

TEST(PortClock, FramesThatWaitedWhileTheCounterJumpedAreNotDatedInTheFuture) {
  for (const bool readable : {true, false}) {
    ClockBench bench({.readable = readable});
    bench.idle(2 * kSecond);
    Nanos previous = bench.frame();
    bench.leap(-kMinute);
    std::vector<std::pair<Nanos, std::uint64_t>> waiting;
    for (int i = 0; i < 74; ++i) {
      bench.pass(2 * kMillisecond);
      waiting.emplace_back(bench.steady, bench.cycles());
    }
    for (const auto& [arrived, stamp] : waiting) {
      previous = bench.frame_stamped(stamp);
      ASSERT_NEAR(previous, arrived, readable ? 1 : 2 * kMillisecond);
    }
    for (int tenth = 0; tenth < 30; ++tenth) {
      bench.idle(100 * kMillisecond);
      const Nanos time = bench.frame();
      ASSERT_GT(time, std::exchange(previous, time));
    }
  }
}

TEST(PortClock, ALeapIsKeptWhileFramesMayBeWaitingForBuffers) {
  ClockBench bench({});
  bench.leap(kMinute);
  const Nanos before = bench.frame();
  const std::uint64_t waiting = bench.cycles() + 500;
  for (int tenth = 0; tenth < 30; ++tenth) {
    bench.clock.note_starved(bench.steady);
    bench.idle(100 * kMillisecond);
  }
  EXPECT_EQ(bench.frame_stamped(waiting) - before, 500);
}

TEST(PortClock, AnUnreadableCounterIsTiedToArrivals) {
  ClockBench bench({.drift_ppm = 100, .readable = false});
  for (int i = 0; i < 3000; ++i) {
    bench.pass(10 * kMillisecond);
    const std::uint64_t stamp = bench.cycles();
    const Nanos arrived = bench.steady;
    bench.pass(i % 7 == 3 ? 5 * kMillisecond : 20 * kMicrosecond);
    ASSERT_NEAR(bench.frame_stamped(stamp), arrived, 300 * kMicrosecond) << i;
  }
}

TEST(PortClock, SenselessStampsGiveWayToSoftware) {
  std::mt19937_64 random(1);
  const std::function<std::uint64_t()> kinds[] = {[] { return 0; }, [] { return 123'456'790'000; },
                                                  [&random] { return random() & kMask41; }};
  for (const auto& next_stamp : kinds) {
    ClockBench bench({});
    for (int i = 0; i < 2000; ++i) {
      bench.pass(kMillisecond);
      bench.frame_stamped(next_stamp());
    }
    EXPECT_FALSE(bench.clock.uses_hardware());
    EXPECT_EQ(bench.frame_stamped(next_stamp()), bench.steady);
  }
}

TEST(PortClock, AReopenedPortStartsWhereItsClockHadGot) {
  PortClock clock(10 * kSecond, kHour, std::nullopt, {});
  wire::Frame frame;
  clock.stamp({&frame, 1}, 11 * kSecond);
  EXPECT_EQ(frame.time, kHour + kSecond);
  EXPECT_EQ(frame.time + clock.steady_offset(), 11 * kSecond);
}

TEST(CounterScale, PrefersTheNominalRateUnlessThePageIsSteered) {
  const CounterScale nominal = CounterScale::from_frequency(156'250, kMask41);
  EXPECT_EQ(CounterScale::from_clock_page(53'687'091, 23, kMask41, 156'250).period, nominal.period);
  EXPECT_EQ(CounterScale::from_clock_page(53'688'000, 23, kMask41, 156'250).period, std::uint64_t{53'688'000} << 25);
  EXPECT_EQ(CounterScale::from_clock_page(1U << 31, 31, kMask41, 0).period, std::uint64_t{1} << 48);
  EXPECT_FALSE(CounterScale::from_clock_page(0, 0, 0, 0).known());
}

}  // namespace
}  // namespace rocesniff::capture::verbs
