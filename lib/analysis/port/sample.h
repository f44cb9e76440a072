#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "rocesniff/base/time.h"

namespace rocesniff::analysis {

// A port's own counters at one moment. Totals never fall; what the card does not give is absent.
struct PortSample {
  using Total = std::optional<std::uint64_t>;
  // After the eight PFC priorities comes the pause that stops the whole link.
  static constexpr int kWholeLink = 8;

  struct Pauses {
    Total frames;
    std::array<Total, kWholeLink + 1> microseconds;
  };

  Nanos time = 0;  // A clock that never goes back.
  std::optional<bool> link_up;
  Total link_downs;
  Total bytes;  // RDMA, both ways.
  Pauses pauses_received;
  Pauses pauses_sent;
  Total pause_storms;
  Total discards;
  Total physical_errors;
  Total pci_stalled_seconds;
  Total pci_stalled_percent;  // Of the last second; not a total.
};

// How fast a total rose, a second. Absent unless both ends are known.
inline std::optional<double> rate_of(PortSample::Total from, PortSample::Total to, Nanos elapsed) {
  if (!from || !to || *to < *from || elapsed <= 0) return std::nullopt;
  return static_cast<double>(*to - *from) / to_seconds(elapsed);
}

}  // namespace rocesniff::analysis
