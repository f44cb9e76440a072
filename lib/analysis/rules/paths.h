#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "rocesniff/analysis/findings/cause.h"
#include "rocesniff/analysis/flows/flow_view.h"

namespace rocesniff::analysis {

// The UDP source ports of some flows between two hosts. A switch chooses their paths by these.
class PortList {
 public:
  void add(const FlowView& flow) {
    ++flows_;
    const std::uint16_t port = flow.cold().udp_port;
    if (has(port) || size_ == ports_.size()) return;
    ports_[size_++] = port;
    std::sort(ports_.begin(), ports_.begin() + size_);
  }

  std::size_t flows() const { return flows_; }
  std::size_t ports() const { return size_; }
  bool has(std::uint16_t port) const { return std::find(all().begin(), all().end(), port) != all().end(); }
  bool shares_a_port_with(const PortList& other) const {
    return std::any_of(all().begin(), all().end(), [&](std::uint16_t port) { return other.has(port); });
  }
  void describe(Note& note) const {
    constexpr std::size_t kMostNamed = 8;
    for (std::size_t i = 0; i < std::min(size_, kMostNamed); ++i) note.add("{}{}", i == 0 ? "" : ", ", ports_[i]);
    if (size_ > kMostNamed) note.add(" and {} more", size_ - kMostNamed);
  }

 private:
  std::span<const std::uint16_t> all() const { return {ports_.data(), size_}; }

  std::array<std::uint16_t, FlowView::kMostVisited + 1> ports_{};
  std::size_t size_ = 0;
  std::size_t flows_ = 0;
};

inline void describe_paths(Note& note, const PortList& failing, const PortList& working) {
  failing.describe(note.add(" UDP source ports that fail: "));
  working.describe(note.add("; that work: "));
  note.add(".");
}

}  // namespace rocesniff::analysis
