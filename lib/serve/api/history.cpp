#include "rocesniff/serve/api/history.h"

namespace rocesniff::serve {
namespace {

constexpr int kStaleSeconds = 10;

}  // namespace

History::History(const pipeline::Controller& controller)
    : controller_(controller), thread_("history", kSecond, [this] { take_sample(); }) {}

std::deque<RateSample> History::samples() const {
  const std::lock_guard lock(mutex_);
  return samples_;
}

RateSample History::latest() const {
  const std::lock_guard lock(mutex_);
  return samples_.empty() ? RateSample{} : samples_.back();
}

bool History::stale() const {
  const std::lock_guard lock(mutex_);
  return unchanged_seconds_ >= kStaleSeconds;
}

void History::take_sample() {
  std::shared_ptr<const pipeline::Status> now = controller_.status();
  const std::lock_guard lock(mutex_);
  if (before_) {
    unchanged_seconds_ = now->generation == before_->generation ? unchanged_seconds_ + 1 : 0;
    if (unchanged_seconds_ > 0) return;
    if (samples_.size() == kSamples) samples_.pop_front();
    samples_.push_back({.time = now->time,
                        .total = Rates::now(now->ports),
                        .cpu_cores = to_seconds(now->cpu_time - before_->cpu_time) / to_seconds(steady_now() - taken_),
                        .partial = now->partial()});
  }
  before_ = std::move(now);
  taken_ = steady_now();
}

}  // namespace rocesniff::serve
