#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::report {

// Traffic over time in a bounded number of equal intervals, which double in length as the capture goes on.
class Timeline {
 public:
  static constexpr std::size_t kMostIntervals = 400;

  struct Interval {
    std::uint64_t bytes = 0;
    std::uint64_t ce = 0;
    std::uint64_t cnp = 0;
  };

  void add(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets);

  Nanos start() const { return start_; }
  Nanos step() const { return step_; }
  const std::vector<Interval>& intervals() const { return intervals_; }

 private:
  Interval& at(Nanos time);
  void coarsen();

  Nanos start_ = 0;
  Nanos step_ = kMicrosecond;
  std::vector<Interval> intervals_;
};

}  // namespace rocesniff::report
