#include "rocesniff/analysis/port/guard.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

// Throughput is not among them: it follows the workload.
constexpr Measure kGuardedMeasures[] = {Measure::kPciStalls, Measure::kDiscards, Measure::kPausedShare,
                                        Measure::kPauseFrames};
constexpr Nanos kShortestInterval = 500 * kMillisecond;
// One burst is over before anything could be done about it.
constexpr int kIntervalsToSuspect = 3;
// A gauge tells of the second before, so the first interval after a change may still show the old state.
constexpr int kIntervalsToFollow = 2;
constexpr Nanos kLongestStep = 2 * kMinute;  // Of a test whose port was paused or lost meanwhile.
constexpr Nanos kLongestBackoff = kHour;
constexpr Nanos kForgetTripsAfter = 10 * kMinute;

// Harm that goes with half of the traffic might have gone anyway.
bool traffic_fell(const PortLoad& before, const PortLoad& after) {
  const auto throughput = after.mean(Measure::kThroughput);
  return throughput && *throughput < before.mean(Measure::kThroughput).value_or(0) / 2;
}

}  // namespace

std::optional<std::string> Guard::observe(const PortSample& sample, bool attached) {
  const Nanos now = sample.time;
  if (state_ == State::kBackingOff) {
    if (now < entered_at_ + backoff_) return std::nullopt;
    backoff_ = std::min(2 * backoff_, kLongestBackoff);
    enter(State::kWatching, now);
    return "attaching again, to see whether the port still suffers";
  }
  if (state_ != State::kWatching && now > entered_at_ + kLongestStep) enter(State::kWatching, now);
  // An interval counts only if all of it was spent in the state that was asked for.
  if (std::exchange(last_attached_, attached) != attached || attached == wants_detached() || !last_) {
    last_ = sample;
    intervals_ = 0;
    window_ = {};
    return std::nullopt;
  }
  if (now - last_->time < kShortestInterval) return std::nullopt;
  PortLoad interval;
  interval.add(*std::exchange(last_, sample), sample);
  window_.add(interval);
  ++intervals_;
  return state_ == State::kWatching ? watch(interval, now) : test(interval, now);
}

std::optional<std::string> Guard::watch(const PortLoad& interval, Nanos now) {
  const auto* risen = std::ranges::find_if(kGuardedMeasures, [&](Measure measure) {
    return is_worse(measure, interval.mean(measure).value_or(0),
                    now < usual_until_ ? usual_.mean(measure).value_or(0) : 0);
  });
  if (risen == std::end(kGuardedMeasures) || now < next_test_) {
    intervals_ = 0;
    window_ = {};
    if (now - entered_at_ >= kForgetTripsAfter) backoff_ = kFirstBackoff;
    if (now >= usual_until_) test_pause_ = kFirstBackoff;
    return std::nullopt;
  }
  if (intervals_ < kIntervalsToSuspect) return std::nullopt;
  suspect_ = window_;
  test_began_ = now - interval.length();
  enter(State::kDetached, now);
  reason_ = fmt::format("{} rose to {}; detached for a moment, to see whether sniffing is the cause",
                        measure_name(*risen), format_measure(*risen, suspect_.mean(*risen).value_or(0)));
  return reason_;
}

std::optional<std::string> Guard::test(const PortLoad& interval, Nanos now) {
  constexpr std::string_view kWorkloadChanged = "the workload changed during the test, which thus shows nothing";
  const bool may_lag = intervals_ < kIntervalsToFollow;
  if (state_ == State::kDetached) {
    const auto* fell =
        std::ranges::find_if(kGuardedMeasures, [&](Measure m) { return suspect_.worse_than(interval, m); });
    if (fell == std::end(kGuardedMeasures)) {
      return may_lag ? std::nullopt
                     : std::optional(acquit("the port does no better without the sniffer", window_, now));
    }
    if (traffic_fell(suspect_, interval)) return acquit(kWorkloadChanged, interval, now);
    measure_ = *fell;
    enter(State::kReattached, now);
    return std::nullopt;
  }
  const bool relieved = suspect_.worse_than(interval, measure_);
  if (state_ == State::kReattached) {
    if (!relieved) enter(State::kDetachedAgain, now);
    return relieved && !may_lag ? std::optional(acquit(kWorkloadChanged, interval, now)) : std::nullopt;
  }
  if (may_lag) {
    window_ = {};
    return std::nullopt;
  }
  if (!relieved) return acquit(kWorkloadChanged, {}, now);
  // The second relief must outlast the first, which a workload with a steady rhythm cannot imitate.
  if (window_.length() <= entered_at_ - test_began_) return std::nullopt;
  return traffic_fell(suspect_, window_) ? acquit(kWorkloadChanged, window_, now) : trip(now);
}

std::string Guard::trip(Nanos now) {
  ++trips_;
  reason_ = fmt::format("sniffing harms this port ({}); staying detached for {}. A lower --copy-budget may help",
                        compare_measure(measure_, suspect_, window_), format_duration(backoff_));
  enter(State::kBackingOff, now);
  return reason_;
}

// Each test is a gap in the capture just when the port is in trouble, so they grow rarer.
std::string Guard::acquit(std::string_view why, const PortLoad& usual, Nanos now) {
  usual_ = usual;
  next_test_ = now + test_pause_;
  usual_until_ = next_test_ + kLongestBackoff;
  test_pause_ = std::min(2 * test_pause_, kLongestBackoff);
  enter(State::kWatching, now);
  return fmt::format("{}; capture goes on", why);
}

void Guard::enter(State state, Nanos now) {
  state_ = state;
  entered_at_ = now;
  intervals_ = 0;
  window_ = {};
}

}  // namespace rocesniff::analysis
