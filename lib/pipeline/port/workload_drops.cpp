#include "rocesniff/pipeline/port/workload_drops.h"

#include <algorithm>

namespace rocesniff::pipeline {

void WorkloadDrops::add(const Reading& reading) {
  // The source reads its own counter twice a second, so what it gives this much later was read later.
  constexpr Nanos kOwnCountLag = 750 * kMillisecond;
  constexpr std::size_t kMostWaiting = 16;
  if (waiting_.size() < kMostWaiting) waiting_.push_back(reading);
  for (; !waiting_.empty() && waiting_.front().time + kOwnCountLag <= reading.own_drops_time; waiting_.pop_front()) {
    const Reading& next = waiting_.front();
    const bool shared = settled_.shares_counter || next.shares_counter || reading.shares_counter;
    known_ = shared ? reading.capture_gaps == settled_.capture_gaps : reading.own_drops == next.own_drops;
    if (shared && !known_) unattributed_ += next.port_drops - settled_.port_drops;
    total_ = std::max(total_, next.port_drops - std::min(next.port_drops, unattributed_ + reading.own_drops));
    settled_ = next;
  }
}

}  // namespace rocesniff::pipeline
