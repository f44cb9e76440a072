#pragma once

#include <vector>

#include "rocesniff/analysis/port/sample.h"

namespace rocesniff::pipeline {

// When a port's card counted transport errors, however few. All times are system time.
struct CardErrors {
  static constexpr std::size_t kMostPeriods = 64;

  struct Period {
    Nanos from = 0;
    Nanos to = 0;
    analysis::TransportErrors counts;
  };

  // The counters were read at `now`, and had risen by `counts` since the reading before.
  void add(Nanos now, const analysis::TransportErrors& counts);

  // The first reading and the last; 0 if the card has no such counters.
  Nanos from = 0;
  Nanos to = 0;
  // Oldest first. When there are too many, the two oldest become one, so no error is ever forgotten.
  std::vector<Period> periods;
};

}  // namespace rocesniff::pipeline
