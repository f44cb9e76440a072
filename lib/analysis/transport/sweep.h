#pragma once

#include <cstddef>
#include <vector>

#include "rocesniff/analysis/transport/lifecycle.h"

namespace rocesniff::analysis {

// Goes round the table a little at a time, for the flows that send nothing: reviews those that are due, notices those
// that wait for an answer, and forgets those that are long gone.
class Sweep {
 public:
  Sweep(TransportState& port, Lifecycle& lifecycle, Pairing& pairing)
      : port_(port), lifecycle_(lifecycle), pairing_(pairing) {}

  void after_packets(std::size_t packets);
  void after_time();
  // Their times are on the tracker's clock.
  void take_quiet(std::vector<QuietConnection>& out);
  // The next round also pairs by what the host says.
  void host_qps_changed() { host_visits_ = port_.flows.end(); }

 private:
  void advance(double share_of_a_round);
  void visit(Slot slot);

  TransportState& port_;
  Lifecycle& lifecycle_;
  Pairing& pairing_;
  Slot hand_ = 0;
  double owed_ = 0;
  Nanos time_ = kNever;
  std::size_t host_visits_ = 0;
  std::vector<QuietConnection> quiet_;  // It has no room until they are first asked for.
};

}  // namespace rocesniff::analysis
