#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>

#include "rocesniff/wire/psn.h"

namespace rocesniff::analysis {

// The PSNs from `begin` up to, but without, `end`.
struct PsnRange {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  std::uint32_t size() const { return (end - begin) & wire::kPsnMask; }
  bool empty() const { return begin == end; }
  bool contains(std::uint32_t psn) const { return ((psn - begin) & wire::kPsnMask) < size(); }
};

// PSNs that a stream has passed without showing them.
struct Hole {
  PsnRange psns;
  std::uint32_t frame = 0;  // The low half of the number of the frame that revealed it.
  bool blind = false;       // The capture may have been dropping at the time.
  bool certain = true;      // False if those PSNs may belong to no packet of this stream.
  bool explained = false;   // It spans the start of a batch before which the capture was blind.
};

// Oldest first.
class Holes {
 public:
  bool empty() const { return holes_.empty(); }
  std::size_t size() const { return holes_.size(); }
  const Hole& oldest() const { return holes_.front(); }
  const Hole& newest() const { return holes_.back(); }

  void add_newest(const Hole& hole) { holes_.push_back(hole); }
  void add_oldest(const Hole& hole) { holes_.insert(holes_.begin(), hole); }
  const Hole* find(std::uint32_t psn) const;
  // Takes out the PSNs that have now been seen. False if the first of them was in no hole.
  bool fill(PsnRange seen);
  // Takes out and returns the part of the oldest hole that lies before `limit`.
  Hole take_oldest(std::uint32_t limit);
  void clear() { holes_.clear(); }

 private:
  absl::InlinedVector<Hole, 1> holes_;
};

}  // namespace rocesniff::analysis
