#include "rocesniff/store/writer/fair_bucket.h"

#include <algorithm>
#include <utility>

namespace rocesniff::store {
namespace {

constexpr double kOnePacket = 5000;

}  // namespace

FairBucket::FairBucket(double per_second, double most, std::size_t ports)
    : per_second_(per_second),
      most_own_(std::max(most / static_cast<double>(ports), kOnePacket)),
      most_spare_(std::max(most - most_own_, 0.0)),
      own_(ports, most_own_),
      refused_(ports),
      spare_(most_spare_) {}

void FairBucket::refill(Nanos now) {
  double earned = to_seconds(now - std::exchange(last_, now)) * per_second_;
  // What a part has no room for goes round again, among fewer.
  while (earned > 0) {
    const auto wanting = std::count_if(own_.begin(), own_.end(), [this](double level) { return level < most_own_; });
    if (wanting == 0) break;
    const double share = std::exchange(earned, 0) / static_cast<double>(wanting);
    for (double& level : own_) {
      if (level >= most_own_) continue;
      earned += std::max(level + share - most_own_, 0.0);
      level = std::min(level + share, most_own_);
    }
  }
  spare_ = std::min(spare_ + earned, most_spare_);
  if (earned > 0) split_spare();
}

// Otherwise whichever busy port asks first would get it all, every time.
void FairBucket::split_spare() {
  const auto busy = std::count(refused_.begin(), refused_.end(), true);
  if (busy == 0) return;
  const double share = std::exchange(spare_, 0) / static_cast<double>(busy);
  for (std::size_t port = 0; port < own_.size(); ++port) {
    if (refused_[port]) own_[port] += share;
    refused_[port] = false;
  }
}

bool FairBucket::take(std::size_t port, double amount) {
  if (amount > own_[port] + spare_) {
    refused_[port] = true;
    return false;
  }
  const double from_own = std::min(amount, own_[port]);
  own_[port] -= from_own;
  spare_ -= amount - from_own;
  return true;
}

}  // namespace rocesniff::store
