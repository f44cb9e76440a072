#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "rocesniff/wire/frame.h"

namespace rocesniff::capture {

// Finds out what a capture with no RDMA in it holds instead. Feed it batches until the first RDMA packet turns up.
class Survey {
 public:
  // Frames beyond these are only counted.
  static constexpr std::uint64_t kMostExamined = 100'000;

  void add(std::span<const wire::Frame> frames, wire::Link link);
  // One paragraph: that there is no RDMA, what there is, the likely reason and what to do.
  std::string explain() const;

 private:
  void examine(const wire::Frame& frame, wire::Link link);
  std::string contents() const;
  std::string likely_reason() const;

  std::uint64_t frames_ = 0;
  std::map<std::string, std::uint64_t> protocols_;
  std::map<std::uint16_t, std::uint64_t> roce_like_ports_;
  std::map<std::size_t, std::uint64_t> wrapped_roce_;  // By where its IP header starts.
  std::uint64_t cut_before_bth_ = 0;
  std::uint64_t perftest_setup_ = 0;
};

}  // namespace rocesniff::capture
