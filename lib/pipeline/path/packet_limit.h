#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>

#include "rocesniff/wire/packet.h"

namespace rocesniff::pipeline {

// The --count of the whole daemon. Any thread.
class PacketLimit {
 public:
  // 0 is no limit.
  explicit PacketLimit(std::uint64_t packets) : limited_(packets > 0), left_(packets) {}

  // How many of these frames come within the limit.
  std::size_t admit(std::span<const wire::Packet> frames) {
    if (!limited_) return frames.size();
    const auto is_packet = [](const wire::Packet& frame) { return frame.kind == wire::FrameKind::kPacket; };
    const std::uint64_t wanted = std::count_if(frames.begin(), frames.end(), is_packet);
    std::uint64_t left = left_.load();
    while (!left_.compare_exchange_weak(left, left - std::min(left, wanted))) {
    }
    std::size_t admitted = 0;
    while (left > 0 && admitted < frames.size()) left -= is_packet(frames[admitted++]);
    return admitted;
  }

  bool limited() const { return limited_; }
  bool reached() const { return limited_ && left_.load() == 0; }

 private:
  bool limited_;
  std::atomic<std::uint64_t> left_;
};

}  // namespace rocesniff::pipeline
