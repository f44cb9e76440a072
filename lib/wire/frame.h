#pragma once

#include <cstdint>
#include <span>

#include "rocesniff/base/time.h"

namespace rocesniff::wire {

// What a frame's first byte is. The values are those of pcap's link types.
enum class Link : std::uint16_t {
  kEthernet = 1,
  kRawIp = 101,
  kLinuxCooked = 113,
  kInfiniBand = 247,  // Starts at the LRH. Readers strip ERF's record header and writers add it.
  kLinuxCooked2 = 276,
};

// Borrowed bytes from a card or a file.
struct Frame {
  const std::uint8_t* data = nullptr;
  Nanos time = 0;                 // On its source's own clock.
  std::uint32_t captured = 0;     // Bytes at `data`.
  std::uint32_t wire_length = 0;  // Bytes on the wire, as far as the source knows.

  static Frame whole(std::span<const std::uint8_t> bytes, Nanos time = 0) {
    const auto size = static_cast<std::uint32_t>(bytes.size());
    return {bytes.data(), time, size, size};
  }

  std::span<const std::uint8_t> bytes() const { return {data, captured}; }
};

// A guess from the first and the last, for choosing the quicker way through them.
inline bool seem_sliced(std::span<const Frame> frames) {
  return !frames.empty() &&
         (frames.front().captured < frames.front().wire_length || frames.back().captured < frames.back().wire_length);
}

}  // namespace rocesniff::wire
