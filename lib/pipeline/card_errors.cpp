#include "rocesniff/pipeline/card_errors.h"

#include <utility>

namespace rocesniff::pipeline {

void CardErrors::add(Nanos now, const analysis::TransportErrors& counts) {
  constexpr Nanos kShortestGap = 5 * kSecond;
  if (from == 0) from = to = now;
  const Nanos before = std::exchange(to, now);
  if (!counts.any()) return;
  if (periods.empty() || before - periods.back().to >= kShortestGap) periods.push_back({.from = before});
  periods.back().to = now;
  periods.back().counts.add(counts);
  if (periods.size() <= kMostPeriods) return;
  periods[1].from = periods[0].from;
  periods[1].counts.add(periods[0].counts);
  periods.erase(periods.begin());
}

}  // namespace rocesniff::pipeline
