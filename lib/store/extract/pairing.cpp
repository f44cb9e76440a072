#include "rocesniff/store/extract/pairing.h"

#include <algorithm>

#include "rocesniff/base/log.h"

namespace rocesniff::store {

Pairing::Pairing(std::vector<std::uint32_t> qps)
    : qps_(std::move(qps)),
      tracker_({}, std::make_shared<analysis::Budget>(analysis::kDefaultMaxFlows, 0), analysis::Tracker::Keep::kEnded) {
}

void Pairing::refresh(Nanos chosen_until) {
  constexpr Nanos kClockSteps = kMillisecond;
  const auto wanted = [this](const analysis::Endpoint& end) {
    return std::count(qps_.begin(), qps_.end(), end.qp) > 0;
  };
  const std::vector<analysis::Connection> all = tracker_.connections();
  tracked_ = all.size();
  connections_.clear();
  unpaired_.clear();
  for (const analysis::Connection& c : all) {
    if (!wanted(c.a) && !wanted(c.b)) continue;
    connections_.add(c.a, c.b, c.first_time - kClockSteps, c.last_time + kClockSteps);
    const analysis::Endpoint& named = wanted(c.a) ? c.a : c.b;
    const analysis::Endpoint& other = wanted(c.a) ? c.b : c.a;
    if (!other.qp) {
      if (c.transport != "UD") unpaired_.push_back(*named.qp);
    } else if (paired_ids_.insert(c.id).second && c.first_time < chosen_until && !wanted(other)) {
      paired_late_.push_back(*other.qp);
    }
  }
}

// Many connections take longer to pair, and make a refresh dearer.
std::size_t Pairing::lead() const {
  constexpr std::size_t kShortest = 1 << 14;
  constexpr std::size_t kLongest = 1 << 18;
  return unpaired_.empty() ? std::clamp(64 * tracked_, kShortest, kLongest) : kLongest;
}

void Pairing::warn() const {
  if (!unpaired_.empty()) {
    log::warn(
        "the packets do not show which QP is at the other end from {}, so its reverse direction is left out. If you "
        "know that QP, add it to --qp",
        wire::format_qp(unpaired_.front()));
  }
  if (!paired_late_.empty()) {
    log::warn(
        "{} was found to be the other end only late, so its first packets may be left out. Add it to --qp to get them "
        "all",
        wire::format_qp(paired_late_.front()));
  }
}

}  // namespace rocesniff::store
