#pragma once

#include <cstddef>
#include <vector>

#include "rocesniff/analysis/follow/context.h"

namespace rocesniff::analysis {

// Goes round the table a little at a time, for the flows that send nothing: judges what is due, notices those that
// wait for an answer, and forgets those that are long gone.
class Sweep {
 public:
  void after_packets(Context& context, std::size_t packets);
  void after_time(Context& context);
  void take_quiet(std::vector<QuietConnection>& out);
  // The next round also pairs by what the host says.
  void host_qps_changed(const Context& context) { host_visits_ = context.flows.end(); }

 private:
  void advance(Context& context, double share_of_a_round);
  void visit(Context& context, Slot slot);

  Slot hand_ = 0;
  double owed_ = 0;
  Nanos time_ = kNever;
  std::size_t host_visits_ = 0;
  bool collects_quiet_ = false;
  std::vector<QuietConnection> quiet_;
};

}  // namespace rocesniff::analysis
