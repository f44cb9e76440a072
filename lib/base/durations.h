#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>

#include "rocesniff/base/time.h"

// Summaries of many durations.
namespace rocesniff {

struct Latency {
  std::uint64_t samples = 0;
  Nanos sum = 0;
  Nanos max = 0;

  void add(Nanos duration) {
    ++samples;
    sum += duration;
    max = std::max(max, duration);
  }
  Nanos mean() const { return samples == 0 ? 0 : sum / static_cast<Nanos>(samples); }
};

// Buckets that double from 1 microsecond to 4 seconds.
struct Histogram {
  static constexpr std::size_t kBounds = 23;
  static constexpr Nanos upper_bound(std::size_t bucket) { return kMicrosecond << bucket; }

  std::array<std::uint64_t, kBounds + 1> buckets{};  // Not cumulative; the last has no upper bound.
  Nanos sum = 0;

  void add(Nanos duration) {
    const auto microseconds = static_cast<std::uint64_t>(std::max<Nanos>(duration - 1, 0)) / kMicrosecond;
    ++buckets[std::min<std::size_t>(std::bit_width(microseconds), kBounds)];
    sum += duration;
  }
  std::uint64_t count() const { return std::accumulate(buckets.begin(), buckets.end(), std::uint64_t{0}); }
};

}  // namespace rocesniff
