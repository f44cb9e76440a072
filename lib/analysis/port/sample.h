#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "rocesniff/base/time.h"

namespace rocesniff::analysis {

// A port's own counters at one moment. Totals never fall; what the card does not give is absent.
struct PortSample {
  using Total = std::optional<std::uint64_t>;
  // After the eight PFC priorities comes the link as a whole.
  static constexpr int kWholeLink = 8;

  struct Pauses {
    std::array<Total, kWholeLink + 1> frames;
    std::array<Total, kWholeLink + 1> microseconds;
  };

  Nanos time = 0;  // A clock that never goes back.
  std::optional<bool> link_up;
  // Cards count these events under several names, which overlap. The one that rose most is believed.
  std::array<Total, 2> link_downs;
  std::array<Total, 4> physical_errors;
  Total bytes;  // RDMA, both ways.
  Total timeouts;
  Total retries_exceeded;
  Total rnr_retries_exceeded;
  std::array<Total, 2> remote_errors;
  std::array<Total, 2> completion_errors;  // Of requests and of receives. They include the flushes.
  std::array<Total, 2> flushes;

  bool complete = true;  // Otherwise those below were not read this time.
  Pauses pauses_received;
  Pauses pauses_sent;
  Total pause_storms;
  Total discards;
  Total pci_stalled_seconds;
  Total pci_stalled_percent;  // Of the last second; not a total.
};

// What the card counted of its QPs' troubles in some span of time.
struct TransportErrors {
  std::uint64_t timeouts = 0;
  std::uint64_t retries_exceeded = 0;
  std::uint64_t rnr_retries_exceeded = 0;
  std::uint64_t remote_errors = 0;
  std::uint64_t failed_completions = 0;  // Flushes aside. The three above are among them.

  std::uint64_t failures() const {
    return std::max(failed_completions, retries_exceeded + rnr_retries_exceeded + remote_errors);
  }
  bool any() const { return timeouts + failures() > 0; }
  void add(const TransportErrors& more);
  std::string to_string() const;  // "7 ACK timeouts, 1 request out of retries"
};

// Absent unless both ends are known.
inline PortSample::Total rise(PortSample::Total from, PortSample::Total to) {
  if (!from || !to || *to < *from) return std::nullopt;
  return *to - *from;
}

struct GreatestRise {
  PortSample::Total amount;
  int index = 0;
};

// Of equals, the first.
inline GreatestRise greatest_rise(std::span<const PortSample::Total> from, std::span<const PortSample::Total> to) {
  GreatestRise greatest;
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (const auto amount = rise(from[i], to[i]); amount > greatest.amount) greatest = {amount, static_cast<int>(i)};
  }
  return greatest;
}

}  // namespace rocesniff::analysis
