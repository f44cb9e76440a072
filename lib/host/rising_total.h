#pragma once

#include <algorithm>
#include <cstdint>

namespace rocesniff::host {

// Turns the readings of a counter that wraps, and that a driver may reset, into a total that neither falls nor jumps.
class RisingTotal {
 public:
  explicit RisingTotal(int bits) : mask_(bits < 64 ? (std::uint64_t{1} << bits) - 1 : ~std::uint64_t{0}) {}

  void update(std::uint64_t reading) {
    const std::uint64_t step = reading >= last_ ? reading - last_ : step_across_fall(reading);
    total_ += step;
    last_step_ = started_ ? step : 0;
    last_ = reading;
    started_ = true;
  }
  std::uint64_t value() const { return total_; }

 private:
  static constexpr std::uint64_t kPlausibleStep = 1 << 24;
  static constexpr std::uint64_t kPlausibleSpeedUp = 4;

  // A wrap and a reset look alike, so take the reading for whichever needs no jump.
  std::uint64_t step_across_fall(std::uint64_t reading) const {
    const std::uint64_t plausible = std::max(kPlausibleStep, std::min(last_step_, mask_ / 8) * kPlausibleSpeedUp);
    const std::uint64_t wrapped = (reading - last_) & mask_;
    if (wrapped <= plausible) return wrapped;
    return reading <= plausible ? reading : 0;
  }

  std::uint64_t mask_;
  std::uint64_t total_ = 0;
  std::uint64_t last_ = 0;
  std::uint64_t last_step_ = 0;
  bool started_ = false;
};

}  // namespace rocesniff::host
