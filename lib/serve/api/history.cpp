#include "rocesniff/serve/api/history.h"

#include <pthread.h>

namespace rocesniff::serve {
namespace {

constexpr int kStaleSeconds = 10;

// In the order of kRateNames.
std::array<std::uint64_t, kRateNames.size()> rated_counts(const pipeline::PortStatus& port) {
  const analysis::Totals& totals = port.traffic->totals;
  std::uint64_t rx_bytes = 0;
  std::uint64_t tx_bytes = 0;
  for (const analysis::ByDirection& bytes : totals.bytes_by_opcode) {
    rx_bytes += bytes[static_cast<std::size_t>(wire::Direction::kRx)];
    tx_bytes += bytes[static_cast<std::size_t>(wire::Direction::kTx)];
  }
  return {totals.bytes, rx_bytes, tx_bytes, totals.packets, totals.count(wire::Ecn::kCe), analysis::sum(totals.cnp),
          totals.resent};
}

RateSample rates_between(const pipeline::Status& before, const pipeline::Status& now, Nanos waited) {
  // The times of the two are more exact than the wait, unless the clock was stepped.
  const Nanos apart = now.time - before.time;
  const double seconds = to_seconds(apart > waited / 2 && apart < waited * 2 ? apart : waited);
  RateSample sample{
      .time = now.time, .cpu_cores = to_seconds(now.cpu_time - before.cpu_time) / seconds, .partial = now.partial()};
  for (std::size_t port = 0; port < now.ports.size(); ++port) {
    const auto counts = rated_counts(now.ports[port]);
    const auto earlier = port < before.ports.size() ? rated_counts(before.ports[port]) : decltype(counts){};
    Rates& rates = sample.ports.emplace_back();
    for (std::size_t i = 0; i < rates.size(); ++i) {
      rates[i] = static_cast<double>(counts[i] - earlier[i]) / seconds;
      sample.total[i] += rates[i];
    }
  }
  return sample;
}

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
    samples_.push_back(rates_between(*before_, *now, steady_now() - taken_));
  }
  before_ = std::move(now);
  taken_ = steady_now();
}

}  // namespace rocesniff::serve
