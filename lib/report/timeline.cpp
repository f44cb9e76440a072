#include "rocesniff/report/timeline.h"

#include <algorithm>

namespace rocesniff::report {

void Timeline::add(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets) {
  for (std::size_t i = 0; i < frames.size(); ++i) {
    if (packets[i].kind != wire::FrameKind::kPacket) continue;
    Interval& interval = at(frames[i].time);
    interval.bytes += frames[i].wire_length;
    interval.ce += packets[i].has(wire::Packet::kCongested) ? 1 : 0;
    interval.cnp += packets[i].has(wire::Packet::kCnp) ? 1 : 0;
  }
}

Timeline::Interval& Timeline::at(Nanos time) {
  if (intervals_.empty()) start_ = time;
  const Nanos elapsed = std::max<Nanos>(time - start_, 0);
  while (elapsed / step_ >= static_cast<Nanos>(kMostIntervals)) coarsen();
  const auto index = static_cast<std::size_t>(elapsed / step_);
  if (index >= intervals_.size()) intervals_.resize(index + 1);
  return intervals_[index];
}

void Timeline::coarsen() {
  intervals_.resize(kMostIntervals);
  for (std::size_t i = 0; i < kMostIntervals / 2; ++i) {
    const Interval& a = intervals_[2 * i];
    const Interval& b = intervals_[2 * i + 1];
    intervals_[i] = {a.bytes + b.bytes, a.ce + b.ce, a.cnp + b.cnp};
  }
  intervals_.resize(kMostIntervals / 2);
  while (!intervals_.empty() && intervals_.back().bytes == 0) intervals_.pop_back();
  step_ *= 2;
}

}  // namespace rocesniff::report
