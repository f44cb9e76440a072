#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "rocesniff/report/compare/comparison.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::report::compare {

// A packet that both captures have, and so one reading of both clocks.
struct Anchor {
  wire::Address src;
  wire::Address dst;
  std::array<Nanos, 2> time{};
  // Positive if the packet shows that it passed A first: by B it had lost hops or gained a CE mark.
  int path_progress = 0;

  Nanos gap() const { return time[kB] - time[kA]; }
};

// A bounded sample of a capture's packets. They are chosen by a hash of their headers, so two samples keep the same
// packets wherever the captures overlap, and whatever their clocks say.
class Sample {
 public:
  void add(const wire::Frame& frame, const wire::Packet& packet);
  // In the order of A's clock.
  static std::vector<Anchor> anchors(const Sample& a, const Sample& b);

 private:
  static constexpr std::size_t kMostKept = 131'072;

  struct Kept {
    wire::Address src;
    wire::Address dst;
    Nanos first_time;
    std::uint32_t copies;
    int path_progress;
  };

  std::unordered_map<std::uint64_t, Kept> kept_;
  std::uint64_t highest_hash_ = ~std::uint64_t{0};
};

}  // namespace rocesniff::report::compare
