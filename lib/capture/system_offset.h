#pragma once

#include <cstdlib>
#include <limits>

#include "rocesniff/base/time.h"

namespace rocesniff::capture {

// System time less steady time. NTP slews both alike, so this changes only when the system clock is stepped; holding
// it in between keeps the noise of reading two clocks out of the timestamps.
class SystemOffset {
 public:
  SystemOffset() { remeasure(); }

  // `steady` was read a moment ago.
  Nanos at(Nanos steady) {
    if (std::abs(system_now() - steady - offset_) > kLeastStep) remeasure();
    return offset_;
  }

 private:
  static constexpr Nanos kLeastStep = 100 * kMicrosecond;

  void remeasure() {
    Nanos best = 0;
    Nanos narrowest = std::numeric_limits<Nanos>::max();
    for (int attempt = 0; attempt < 3; ++attempt) {
      const Nanos before = steady_now();
      const Nanos system = system_now();
      const Nanos width = steady_now() - before;
      if (width >= narrowest) continue;
      narrowest = width;
      best = system - (before + width / 2);
    }
    if (std::abs(best - offset_) > kLeastStep + narrowest) offset_ = best;
  }

  Nanos offset_ = 0;
};

}  // namespace rocesniff::capture
