#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "rocesniff/analysis/port/port_load.h"

namespace rocesniff::analysis {

// Takes the sniffer off a port that it harms. When stalls, pauses or discards rise, it detaches for a moment. If they
// then fall, it stays away, for twice as long each time; if not, they are somebody else's and capture goes on.
class Guard {
 public:
  static constexpr Nanos kWindow = 2500 * kMillisecond;  // Three samples, though they come unevenly.
  static constexpr Nanos kFirstBackoff = 30 * kSecond;
  static constexpr Nanos kLongestBackoff = kHour;
  // A port that is attached for this long without harm starts again from the first backoff.
  static constexpr Nanos kForgiveAfter = 10 * kMinute;

  // Call it about once a second, attached or not, and then act on wants_detached(). Returns a line for the log
  // whenever it changes its mind.
  std::optional<std::string> observe(const PortSample& sample, bool attached);

  bool wants_detached() const { return state_ != State::kWatching; }
  // Why it wants that; otherwise empty.
  const std::string& reason() const { return reason_; }
  // How often the sniffer was found to be the cause.
  std::uint64_t trips() const { return trips_; }

 private:
  enum class State { kWatching, kTesting, kBackingOff };

  std::optional<Measure> risen_in(const PortLoad& strain, Nanos now) const;
  std::optional<std::string> watch(const PortLoad& interval, Nanos now);
  std::string conclude(Nanos now);
  std::string resume(std::string message, Nanos now);

  State state_ = State::kWatching;
  std::optional<PortSample> last_;
  bool last_attached_ = false;
  PortLoad window_;
  PortLoad suspect_;  // The attached window that began the test.
  PortLoad excused_;  // What the port showed without the sniffer, the last time that it was found innocent.
  Nanos excused_until_ = 0;
  Nanos next_test_ = 0;
  Nanos test_pause_ = kFirstBackoff;
  Nanos backoff_ = kFirstBackoff;
  Nanos retry_at_ = 0;
  Nanos resumed_at_ = 0;
  std::uint64_t trips_ = 0;
  std::string reason_;
};

}  // namespace rocesniff::analysis
