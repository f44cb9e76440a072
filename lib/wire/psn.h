#pragma once

#include <cstdint>

// Packet sequence numbers have 24 bits and wrap.
namespace rocesniff::wire {

inline constexpr std::uint32_t kPsnMask = 0xffffff;

constexpr std::uint32_t psn_add(std::uint32_t psn, std::int64_t steps) {
  return static_cast<std::uint32_t>(psn + steps) & kPsnMask;
}
// How far `a` is ahead of `b`; negative if it is behind.
constexpr std::int32_t psn_diff(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::int32_t>((a - b) << 8) >> 8;
}
constexpr bool psn_before(std::uint32_t a, std::uint32_t b) { return psn_diff(a, b) < 0; }

// The packets of a message, and so the PSNs that a READ request for it uses.
constexpr std::uint32_t packets_in_message(std::uint32_t length, std::uint32_t mtu) {
  return length == 0 ? 1 : (length - 1) / mtu + 1;
}

}  // namespace rocesniff::wire
