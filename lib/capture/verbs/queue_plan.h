#pragma once

#include <cstdint>

namespace rocesniff::capture::verbs {

// A 4,096-byte payload with room for every header. An odd number of cache lines spreads the slots over the cache's
// sets.
inline constexpr std::uint32_t kLargestRdmaFrame = 4096 + 192;
inline constexpr std::uint32_t kLargestJumboFrame = 9238;
// What a null MR is asked to swallow, and the largest slot.
inline constexpr std::uint32_t kLongestFrame = 16384;
inline constexpr std::uint32_t kShallowestQueue = 64;
inline constexpr std::uint32_t kCompletionSize = 64;

// The shape of a receive queue. Its pool holds `depth` whole slots and then `depth` slices, each kind packed densely so
// that the cache and the prefetcher help.
struct QueuePlan {
  std::uint32_t depth = 0;
  std::uint32_t slot = 0;   // Bytes for a whole frame; 0 if every request is sliced.
  std::uint32_t slice = 0;  // 0 unless a null MR takes the rest of each frame.
  bool timestamps = false;

  static constexpr std::uint32_t in_cache_lines(std::uint32_t bytes) { return (bytes + 63) / 64 * 64; }

  int segments() const { return slice != 0 ? 2 : 1; }
  std::uint64_t bytes_per_request() const { return in_cache_lines(slot) + in_cache_lines(slice); }
  std::uint64_t pool_size() const { return depth * bytes_per_request(); }
  std::uint64_t slices_offset() const { return std::uint64_t{depth} * in_cache_lines(slot); }
  // The provider also pins the receive queue, at 32 bytes an entry, and a CQ of twice the depth.
  std::uint64_t pinned_size() const { return pool_size() + depth * (32 + 2 * kCompletionSize) + 16384; }
};

}  // namespace rocesniff::capture::verbs
