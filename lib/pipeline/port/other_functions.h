#pragma once

#include <array>
#include <optional>
#include <string>

#include "rocesniff/analysis/totals.h"
#include "rocesniff/host/port_counters.h"

namespace rocesniff::pipeline {

// Measures the frames on a port's wire that belong to other functions of the card, such as SR-IOV's virtual ones. A
// sniffer on this function sees none of them, and its RDMA counters leave them out.
class OtherFunctions {
 public:
  using ByDirection = std::array<double, 2>;  // Received, sent.

  // Only a complete reading counts. The frames that the sniffer has seen so far are nobody else's.
  void add(const host::CounterReading& reading, const analysis::ByDirection& packets_seen,
           std::uint64_t other_frames_seen);

  // Whether the card has the counters, and there have been enough readings.
  bool measured() const { return intervals_ >= 2; }
  // Frames a second. 0 unless they are a real share of the wire.
  const ByDirection& rates() const { return rates_; }
  bool any() const { return rates_[0] + rates_[1] > 0; }
  // "about 5,000 frames a second on the wire (71%) belong to..."
  std::string describe() const;

 private:
  struct Counts {
    Nanos time = 0;
    Nanos skew = 0;  // From reading the RDMA counters to reading the wire's.
    ByDirection wire{};
    ByDirection own{};
    ByDirection seen{};
  };

  std::optional<Counts> last_;
  int intervals_ = 0;
  ByDirection last_rates_{};
  ByDirection rates_{};
  double wire_rate_ = 0;
};

}  // namespace rocesniff::pipeline
