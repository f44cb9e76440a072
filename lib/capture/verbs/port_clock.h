#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/frame.h"

namespace rocesniff::capture::verbs {

// The width and the rate of a card's free-running counter.
struct CounterScale {
  static constexpr int kFractionBits = 48;

  std::uint64_t mask = 0;
  std::uint64_t period = 0;  // Nanoseconds a cycle, in fixed point.

  static CounterScale from_frequency(std::uint64_t kilohertz, std::uint64_t mask);
  // From mlx5's clock page, which follows PTP's steering.
  static CounterScale from_clock_page(std::uint32_t mult, std::uint32_t shift, std::uint64_t mask,
                                      std::uint64_t nominal_kilohertz);
  bool known() const { return mask != 0 && period != 0; }
};

struct ClockReading {
  CounterScale scale;
  std::optional<std::uint64_t> cycles;  // Absent where the counter cannot be read, as with pages above 4 KiB.
  Nanos steady = 0;                     // When it had that value,
  Nanos uncertainty = 0;                // give or take.
};

// Turns a card's stamps into a clock that never goes back, and keeps that clock's offset from the steady clock.
//
// Each stamp is converted relative to the one before, in 128 bits. So gaps survive exactly, however old the clock page
// is and however the PTP clock is stepped. Readings move only the offset, and only once they have agreed with each
// other for a second. Owned by the capture thread.
class PortClock {
 public:
  using ReadCounter = std::function<ClockReading()>;

  // Without a reading, frames get the time at which they were polled. `read_counter` is called when the counter jumps.
  PortClock(Nanos steady, Nanos earliest, const std::optional<ClockReading>& reading, ReadCounter read_counter);

  void observe(const ClockReading& reading, Nanos steady);
  // Call it for every poll, also an empty one. Each frame's `time` is its raw stamp before, and port time after.
  void stamp(std::span<wire::Frame> frames, Nanos steady);
  // No buffer is posted, so frames may be waiting that readings know nothing of.
  void note_starved(Nanos steady) { fed_since_ = steady; }

  Nanos now() const { return now_; }
  Nanos steady_offset() const { return offset_; }
  bool uses_hardware() const { return hardware_; }

 private:
  using Fixed = __int128;  // Nanoseconds, in CounterScale's fixed point.

  Fixed position_of(std::uint64_t cycles) const;
  std::size_t convert(std::span<wire::Frame> frames, Nanos steady);
  bool follow_leap(std::uint64_t cycles, Nanos steady);
  Nanos time_after_step(std::uint64_t cycles, Nanos steady) const;
  void watch_for_stuck_counter(Nanos steady);
  void give_up_hardware(Nanos steady);
  void coast(Nanos steady);
  void weigh_arrival(Nanos steady);
  void weigh(Nanos offset, Nanos steady, Nanos uncertainty);
  void slew(Nanos next_time, Nanos steady);

  ReadCounter read_counter_;
  bool hardware_ = false;
  bool readable_ = false;
  CounterScale scale_;
  std::optional<std::uint64_t> cycles_;  // The counter had this value at position_.
  Fixed position_ = 0;

  Nanos now_;
  Nanos lag_;  // Between frames, port time is steady time less this.
  Nanos last_frame_;
  Nanos last_frame_seen_;  // In steady time, as are the other moments below.

  Nanos offset_;
  Nanos target_offset_;
  Nanos slewed_at_;
  Nanos last_output_;  // The last frame's time plus its offset. Slewing never goes behind it.

  Nanos measured_;
  Nanos measured_at_;
  Nanos measured_uncertainty_ = 0;
  Nanos agreed_since_;
  Nanos fed_since_;
  Nanos least_delay_;  // Without readings: the offset that the promptest frame implies.

  int recent_steps_ = 0;
  Nanos steps_since_ = 0;
  std::uint64_t previous_poll_cycles_ = 0;
  int stuck_polls_ = 0;
  Nanos moved_at_;
};

}  // namespace rocesniff::capture::verbs
