#pragma once

#include <deque>
#include <mutex>

#include "rocesniff/pipeline/controller.h"
#include "rocesniff/pipeline/threads.h"
#include "rocesniff/serve/api/rates.h"

namespace rocesniff::serve {

struct RateSample {
  Nanos time = 0;  // System time.
  Rates total;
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
