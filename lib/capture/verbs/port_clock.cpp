#include "rocesniff/capture/verbs/port_clock.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

namespace rocesniff::capture::verbs {
namespace {

constexpr int kFraction = CounterScale::kFractionBits;
constexpr __int128 kFixedOne = __int128{1} << kFraction;

// Sent and received copies may complete a little out of order. Further back than this, the counter was stepped.
constexpr Nanos kMostDisorder = 10 * kMillisecond;
constexpr Nanos kLongestGap = 366 * 24 * kHour;
constexpr int kMostStepsASecond = 64;
// Readings agree if they differ by less than one part in this many of the time between them.
constexpr int kAgreement = 50;
constexpr Nanos kLargestSlew = 20 * kMillisecond;
constexpr Nanos kSlewTime = 100 * kMillisecond;
// No oscillator runs slow by more than one part in this many.
constexpr int kWorstDrift = 5000;

std::uint64_t period_if_it_fits(unsigned __int128 period) {
  return period <= std::numeric_limits<std::uint64_t>::max() ? static_cast<std::uint64_t>(period) : 0;
}

}  // namespace

CounterScale CounterScale::from_frequency(std::uint64_t kilohertz, std::uint64_t mask) {
  if (kilohertz == 0) return {};
  // Rounded up, so that a whole number of nanoseconds does not come out one short.
  return {mask, period_if_it_fits((kMillisecond * kFixedOne + kilohertz - 1) / kilohertz)};
}

CounterScale CounterScale::from_clock_page(std::uint32_t mult, std::uint32_t shift, std::uint64_t mask,
                                           std::uint64_t nominal_kilohertz) {
  if (shift > kFractionBits) return {};
  const __int128 unit = __int128{1} << (kFractionBits - shift);
  const CounterScale steered{mask, period_if_it_fits(mult * unit)};
  const CounterScale nominal = from_frequency(nominal_kilohertz, mask);
  // Unless it is steered, the page only rounds the nominal rate, which is then the more exact of the two.
  const __int128 difference = __int128{steered.period} - nominal.period;
  return -unit < difference && difference < unit ? nominal : steered;
}

PortClock::PortClock(Nanos steady, Nanos earliest, const std::optional<ClockReading>& reading, ReadCounter read_counter)
    : read_counter_(std::move(read_counter)), now_(std::max(steady, earliest)) {
  lag_ = offset_ = target_offset_ = measured_ = least_delay_ = steady - now_;
  last_frame_ = std::max(earliest, now_ - kSecond);  // The first stamps may be a little older than the reading.
  last_output_ = last_frame_ + offset_;
  last_frame_seen_ = slewed_at_ = measured_at_ = agreed_since_ = fed_since_ = moved_at_ = steady;
  if (!reading) return;
  hardware_ = true;
  readable_ = reading->cycles.has_value();
  scale_ = reading->scale;
  cycles_ = reading->cycles;
  position_ = (reading->steady - offset_) * kFixedOne;
}

PortClock::Fixed PortClock::position_of(std::uint64_t cycles) const {
  const std::uint64_t from = cycles_.value_or(cycles);
  const std::uint64_t mask = scale_.mask;
  // mlx5's stamps are wider than the mask of its clock page, and then need no guess about wrapping.
  if (from > mask && cycles > mask) return position_ + Fixed{static_cast<std::int64_t>(cycles - from)} * scale_.period;
  const std::uint64_t ahead = (cycles - from) & mask;
  const Fixed distance = ahead > mask - mask / 8 ? Fixed{ahead} - mask - 1 : Fixed{ahead};
  return position_ + distance * scale_.period;
}

void PortClock::stamp(std::span<wire::Frame> frames, Nanos steady) {
  if (frames.empty()) {
    now_ = std::max(now_, steady - lag_);
    slew(now_, steady);
    return;
  }
  const std::size_t converted = hardware_ ? convert(frames, steady) : 0;
  if (converted < frames.size()) {
    if (hardware_) give_up_hardware(steady);
    last_frame_ = std::max(last_frame_, steady - offset_);
    for (wire::Frame& frame : frames.subspan(converted)) frame.time = last_frame_;
  }
  now_ = std::max(now_, last_frame_);
  lag_ = steady - last_frame_;
  if (hardware_ && !readable_) weigh_arrival(steady);
  last_frame_seen_ = steady;
  slew(frames.front().time, steady);
  last_output_ = last_frame_ + offset_;
  if (hardware_) watch_for_stuck_counter(steady);
}

// Returns how many frames had believable stamps.
std::size_t PortClock::convert(std::span<wire::Frame> frames, Nanos steady) {
  if (!cycles_) {
    if (frames.front().time == 0) return 0;
    cycles_ = frames.front().time;
    position_ = (steady - offset_) * kFixedOne;
  }
  const std::uint64_t period = scale_.period;
  const std::uint64_t short_gap = std::min<std::uint64_t>(scale_.mask / 2, 1 << 30);
  std::uint64_t previous = *cycles_;
  // In the loop the fraction has 64 bits, so that the nanoseconds need no shift.
  constexpr int kWiden = 64 - kFraction;
  Fixed position = position_ << kWiden;
  Nanos latest = last_frame_;
  std::size_t done = 0;
  for (; done < frames.size(); ++done) {
    const auto cycles = static_cast<std::uint64_t>(frames[done].time);
    if (const std::uint64_t gap = cycles - previous; gap < short_gap) [[likely]] {
      position += static_cast<Fixed>(static_cast<unsigned __int128>(gap << kWiden) * period);
    } else {
      cycles_ = previous, position_ = position >> kWiden, last_frame_ = latest;
      if (!follow_leap(cycles, steady)) break;
      position = position_ << kWiden;
    }
    previous = cycles;
    latest = std::max(latest, static_cast<Nanos>(position >> 64));
    frames[done].time = latest;
  }
  cycles_ = previous, position_ = position >> kWiden, last_frame_ = latest;
  return done;
}

// A long gap, a wrap or a step. False if the stamps can no longer be believed.
bool PortClock::follow_leap(std::uint64_t cycles, Nanos steady) {
  const Fixed position = position_of(cycles);
  const Fixed gap = (position >> kFraction) - last_frame_;
  const bool stepped = gap < -kMostDisorder || gap > kLongestGap;
  if (cycles == 0 && (stepped || position - position_ > kSecond * kFixedOne)) return false;
  if (!stepped) {
    position_ = position;
    return true;
  }
  position_ = time_after_step(cycles, steady) * kFixedOne;
  if (steady - steps_since_ > kSecond) {
    steps_since_ = steady;
    recent_steps_ = 0;
  }
  return ++recent_steps_ <= kMostStepsASecond;
}

// The frame may have waited in the queue, with others behind it. Dated by its poll, those would lie in the future and
// time would have to step back later. So the counter tells its age; failing that, it came just after the last poll.
Nanos PortClock::time_after_step(std::uint64_t cycles, Nanos steady) const {
  const ClockReading reading = read_counter_();
  if (!reading.cycles) return std::max(now_, last_frame_);
  const Fixed age = Fixed{(*reading.cycles - cycles) & scale_.mask} * scale_.period >> kFraction;
  const Fixed time = std::min<Fixed>(reading.steady - offset_ - age, steady - offset_);
  return time < last_frame_ ? std::max(now_, last_frame_) : static_cast<Nanos>(time);
}

void PortClock::watch_for_stuck_counter(Nanos steady) {
  if (const std::uint64_t cycles = cycles_.value_or(0); cycles != previous_poll_cycles_) {
    previous_poll_cycles_ = cycles;
    stuck_polls_ = 0;
    moved_at_ = steady;
  } else if (++stuck_polls_ >= 3 && steady - moved_at_ > kSecond) {
    give_up_hardware(steady);
  }
}

void PortClock::give_up_hardware(Nanos steady) {
  hardware_ = false;
  lag_ = offset_ = target_offset_ = steady - std::max({now_, last_frame_, steady - offset_});
  last_output_ = std::numeric_limits<Nanos>::min() / 2;
}

void PortClock::observe(const ClockReading& reading, Nanos steady) {
  if (!hardware_) return;
  const bool idle = steady - last_frame_seen_ > kSecond;
  if (idle) coast(steady);
  scale_ = reading.scale;
  readable_ = reading.cycles.has_value();
  if (!reading.cycles || !cycles_) return;
  const Fixed time =
      std::clamp<Fixed>(position_of(*reading.cycles) >> kFraction, now_ - kLongestGap, now_ + kLongestGap);
  weigh(reading.steady - static_cast<Nanos>(time), reading.steady, reading.uncertainty);
  if (idle && steady - agreed_since_ > kSecond && std::abs(measured_ - target_offset_) < kLargestSlew) lag_ = measured_;
}

// Moves the reference point along while no frame does, so that a quiet link cannot hide a wrap.
void PortClock::coast(Nanos steady) {
  const Fixed cycles = ((steady - lag_) * kFixedOne - position_) / scale_.period;
  if (!cycles_ || cycles <= 0) return;
  *cycles_ += static_cast<std::uint64_t>(cycles);
  position_ += cycles * scale_.period;
}

// A frame is polled after it was stamped, never before: the promptest one gives the offset.
void PortClock::weigh_arrival(Nanos steady) {
  least_delay_ = std::min(lag_, least_delay_ + (steady - last_frame_seen_) / kWorstDrift);
  if (steady - measured_at_ >= kSlewTime) weigh(least_delay_, steady, 50 * kMicrosecond);
}

void PortClock::weigh(Nanos offset, Nanos steady, Nanos uncertainty) {
  const Nanos tolerance = (steady - measured_at_) / kAgreement + uncertainty + measured_uncertainty_;
  if (std::abs(offset - measured_) > tolerance) agreed_since_ = steady;
  measured_ = offset;
  measured_at_ = steady;
  measured_uncertainty_ = uncertainty;

  const Nanos error = offset - target_offset_;
  const Nanos agreed_for = steady - agreed_since_;
  if (agreed_for < kSecond || std::abs(error) <= 2 * (uncertainty + kMicrosecond)) return;
  if (std::abs(error) <= kLargestSlew) {
    target_offset_ = offset;
    return;
  }
  if (steady - fed_since_ < kSecond && agreed_for < 10 * kSecond) return;
  if (error > 0) {
    position_ += error * kFixedOne;  // The counter lost time, and port time makes it up.
    least_delay_ = measured_ = target_offset_;
  } else {
    offset_ = target_offset_ = offset;  // It gained time, which port time cannot give back.
    last_output_ += error;
  }
}

void PortClock::slew(Nanos next_time, Nanos steady) {
  const double share = std::min(1.0, static_cast<double>(steady - slewed_at_) / kSlewTime);
  const auto step = static_cast<Nanos>(static_cast<double>(target_offset_ - offset_) * share);
  if (step != 0 || offset_ == target_offset_) slewed_at_ = steady;
  offset_ = std::max(offset_ + step, last_output_ - next_time);
}

}  // namespace rocesniff::capture::verbs
