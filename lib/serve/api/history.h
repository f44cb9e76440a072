#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <vector>

#include "rocesniff/pipeline/controller.h"
#include "rocesniff/pipeline/threads.h"

namespace rocesniff::serve {

inline constexpr std::array kRateNames{"bytes", "rx_bytes", "tx_bytes", "packets", "ce", "cnp", "resent"};
// For each second, in the order of kRateNames.
using Rates = std::array<double, kRateNames.size()>;

struct RateSample {
  Nanos time = 0;  // System time.
  Rates total{};
  std::vector<Rates> ports;
  double cpu_cores = 0;
  bool partial = false;
};

// The rates of the last five minutes, so that a page has something to show as soon as it opens. It samples once a
// second on a thread of its own. Any thread may read it.
class History {
 public:
  static constexpr std::size_t kSamples = 300;

  explicit History(const pipeline::Controller& controller);

  std::deque<RateSample> samples() const;
  // All zero at first.
  RateSample latest() const;
  // The pipeline has published nothing new for several seconds.
  bool stale() const;

 private:
  void take_sample();

  const pipeline::Controller& controller_;
  mutable std::mutex mutex_;
  std::deque<RateSample> samples_;
  std::shared_ptr<const pipeline::Status> before_;
  Nanos taken_ = 0;
  int unchanged_seconds_ = 0;
  pipeline::Periodic thread_;
};

}  // namespace rocesniff::serve
