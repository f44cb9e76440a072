#include "rocesniff/pipeline/missed_meter.h"

#include <algorithm>
#include <utility>

namespace rocesniff::pipeline {

void MissedMeter::update(const PortStatus& port, Nanos now, store::Store& store) {
  const CaptureStatus& capture = port.capture;
  const Nanos elapsed = now - std::exchange(last_time_, now);
  const std::uint64_t seen = port.traffic->totals.packets - std::exchange(seen_, port.traffic->totals.packets);
  // Drops may be read before the first packets are published. They are counted then.
  if (!capture.live || seen_ == 0) return;
  const std::uint64_t all_dropped = std::max(dropped_, capture.dropped.value_or(0) + capture.oversized);
  std::uint64_t missed = all_dropped - std::exchange(dropped_, all_dropped);

  const bool detached = capture.paused() || capture.state == PortState::kWaiting;
  if (detached) {
    missed = static_cast<std::uint64_t>(port.carried.packets.rate() * to_seconds(elapsed));
  } else if ((!capture.dropped || capture.dropped_is_upper_bound) && (port.coverage.rx || port.coverage.tx)) {
    const double rx = port.coverage.rx.value_or(port.coverage.tx.value_or(1));
    const double share = std::max((rx + port.coverage.tx.value_or(rx)) / 2, 1e-4);
    missed = port.coverage.partial() ? static_cast<std::uint64_t>(static_cast<double>(seen) * (1 / share - 1)) : 0;
  }
  store.count_missed(port.device, port.port, missed, detached);
}

}  // namespace rocesniff::pipeline
