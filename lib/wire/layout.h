#pragma once

#include <cstdint>

// Sizes and numbers of the headers around a BTH.
namespace rocesniff::wire {

inline constexpr std::uint32_t kEthernetSize = 14;
inline constexpr std::uint32_t kVlanTagSize = 4;
inline constexpr std::uint32_t kIpv4Size = 20;  // Without options.
inline constexpr std::uint32_t kIpv6Size = 40;
inline constexpr std::uint32_t kUdpSize = 8;
inline constexpr std::uint32_t kIcmpSize = 8;
inline constexpr std::uint32_t kLrhSize = 8;
inline constexpr std::uint32_t kGrhSize = 40;  // Laid out as an IPv6 header.
inline constexpr std::uint32_t kBthSize = 12;
inline constexpr std::uint32_t kDcHeaderSize = 20;
inline constexpr std::uint32_t kIcrcSize = 4;
inline constexpr std::uint32_t kVcrcSize = 2;

inline constexpr std::uint16_t kEtherTypeIpv4 = 0x0800;
inline constexpr std::uint16_t kEtherTypeVlan = 0x8100;
inline constexpr std::uint16_t kEtherTypeIpv6 = 0x86dd;
inline constexpr std::uint16_t kEtherTypePause = 0x8808;
inline constexpr std::uint16_t kEtherTypeRoceV1 = 0x8915;

inline constexpr std::uint16_t kLinkPauseOpcode = 0x0001;
inline constexpr std::uint16_t kPriorityPauseOpcode = 0x0101;

inline constexpr std::uint8_t kProtocolUdp = 17;
inline constexpr std::uint8_t kProtocolBth = 0x1b;  // A GRH's next header.
inline constexpr std::uint16_t kRoceV2Port = 4791;

// The low two bits of the LRH's second byte.
inline constexpr std::uint8_t kLrhNextBth = 2;
inline constexpr std::uint8_t kLrhNextGrh = 3;

// In bytes, from the LRH to the ICRC inclusive.
constexpr std::uint32_t lrh_length(const std::uint8_t* lrh) { return ((lrh[4] & 7U) << 8 | lrh[5]) * 4; }

inline constexpr std::uint32_t kMaxQp = 0xffffff;

}  // namespace rocesniff::wire
