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

// Without the traffic, the strain would have gone anyway.
bool traffic_went_away(const PortLoad& before, const PortLoad& after) {
  const auto throughput = after.mean(Measure::kThroughput);
  return throughput && *throughput < before.mean(Measure::kThroughput).value_or(0) / 10;
}

}  // namespace

std::optional<std::string> Guard::observe(const PortSample& sample, bool attached) {
  const Nanos now = sample.time;
  const std::optional<PortSample> previous = std::exchange(last_, sample);
  const bool changed = std::exchange(last_attached_, attached) != attached;

  if (state_ == State::kBackingOff) {
    if (now < retry_at_) return std::nullopt;
    return resume("attaching again, to see whether the port still suffers", now);
  }
  // An interval counts only if all of it was spent in the state that was asked for.
  if (!previous || changed || attached == wants_detached()) {
    window_ = {};
    return std::nullopt;
  }
  PortLoad interval;
  interval.add(*previous, sample);
  window_.add(interval);
  if (state_ == State::kWatching) return watch(interval, now);
  if (window_.length() < kWindow) return std::nullopt;
  return conclude(now);
}

std::optional<Measure> Guard::risen_in(const PortLoad& strain, Nanos now) const {
  for (const Measure measure : kGuardedMeasures) {
    const double usual = now < excused_until_ ? excused_.mean(measure).value_or(0) : 0;
    if (is_worse(measure, strain.mean(measure).value_or(0), usual)) return measure;
  }
  return std::nullopt;
}

std::optional<std::string> Guard::watch(const PortLoad& interval, Nanos now) {
  const std::optional<Measure> risen = risen_in(interval, now);
  if (!risen || now < next_test_) {
    // One burst is over before anything could be done about it, so only an unbroken window counts.
    window_ = {};
    if (now - resumed_at_ >= kForgiveAfter) backoff_ = kFirstBackoff;
    if (now >= excused_until_) test_pause_ = kFirstBackoff;
    return std::nullopt;
  }
  if (window_.length() < kWindow) return std::nullopt;
  state_ = State::kTesting;
  suspect_ = std::exchange(window_, {});
  reason_ = fmt::format("{} rose to {}; detached for a moment, to see whether sniffing is the cause",
                        measure_name(*risen), format_measure(*risen, suspect_.mean(*risen).value_or(0)));
  return reason_;
}

std::string Guard::conclude(Nanos now) {
  const PortLoad detached = std::exchange(window_, {});
  const auto* harm =
      std::ranges::find_if(kGuardedMeasures, [&](Measure m) { return suspect_.worse_than(detached, m); });
  const bool inconclusive = traffic_went_away(suspect_, detached);
  if (harm == std::end(kGuardedMeasures) || inconclusive) {
    // Each test is a gap in the capture just when the port is in trouble, so they grow rarer too.
    excused_ = detached;
    next_test_ = now + test_pause_;
    excused_until_ = next_test_ + kLongestBackoff;
    test_pause_ = std::min(2 * test_pause_, kLongestBackoff);
    return resume(inconclusive ? "the traffic stopped during the test, which thus shows nothing; attaching again"
                               : "the port does no better without the sniffer; attaching again",
                  now);
  }
  state_ = State::kBackingOff;
  ++trips_;
  retry_at_ = now + backoff_;
  reason_ = fmt::format("sniffing harms this port ({}); staying detached for {}. A lower --copy-budget may help",
                        compare_measure(*harm, suspect_, detached), format_duration(backoff_));
  backoff_ = std::min(2 * backoff_, kLongestBackoff);
  return reason_;
}

std::string Guard::resume(std::string message, Nanos now) {
  state_ = State::kWatching;
  resumed_at_ = now;
  reason_.clear();
  return message;
}

}  // namespace rocesniff::analysis
