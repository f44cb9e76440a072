#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "rocesniff/analysis/port/port_load.h"

namespace rocesniff::analysis {

// Takes the sniffer off a port that it harms. When stalls, pauses or discards rise, it detaches, attaches and detaches
// again. Only if they follow each time does it stay away; otherwise they are the workload's, and capture goes on.
class Guard {
 public:
  // Give it each complete sample, attached or not, and then act on wants_detached(). Returns a line for the log when a
  // test begins or ends.
  std::optional<std::string> observe(const PortSample& sample, bool attached);
  // The user has turned it off.
  void stand_down() { enter(State::kWatching, 0); }

  bool wants_detached() const { return state_ != State::kWatching && state_ != State::kReattached; }
  // It suspects or is testing something, and needs a sample each second.
  bool wants_samples() const { return state_ == State::kWatching ? intervals_ > 0 : state_ != State::kBackingOff; }
  // Why it wants to be detached.
  const std::string& reason() const { return reason_; }
  // How often the sniffer was found to be the cause.
  std::uint64_t trips() const { return trips_; }

 private:
  enum class State { kWatching, kDetached, kReattached, kDetachedAgain, kBackingOff };
  static constexpr Nanos kFirstBackoff = 30 * kSecond;

  std::optional<std::string> watch(const PortLoad& interval, Nanos now);
  std::optional<std::string> test(const PortLoad& interval, Nanos now);
  std::string trip(Nanos now);
  std::string acquit(std::string_view why, const PortLoad& usual, Nanos now);
  void enter(State state, Nanos now);

  State state_ = State::kWatching;
  Nanos entered_at_ = 0;
  int intervals_ = 0;  // In this state; while watching, in a row that were bad.
  PortLoad window_;    // Over those intervals.
  std::optional<PortSample> last_;
  bool last_attached_ = false;

  Measure measure_ = Measure::kDiscards;  // The one under test.
  PortLoad suspect_;                      // The window that began the test.
  Nanos test_began_ = 0;
  PortLoad usual_;  // What the port showed without the sniffer, in the last test that cleared it.
  Nanos usual_until_ = 0;
  Nanos next_test_ = 0;
  Nanos test_pause_ = kFirstBackoff;
  Nanos backoff_ = kFirstBackoff;
  std::uint64_t trips_ = 0;
  std::string reason_;
};

}  // namespace rocesniff::analysis
