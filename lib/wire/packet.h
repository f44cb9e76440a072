#pragma once

#include <cstdint>
#include <string_view>

#include "rocesniff/wire/address.h"

namespace rocesniff::wire {

enum class FrameKind : std::uint8_t {
  kPacket,     // It has a whole BTH, even if it is cut, has an unknown opcode or fails its ICRC.
  kMalformed,  // RDMA framing without a whole BTH.
  kNotRdma,
  kPause,  // A PFC or link pause frame, which is not RDMA either.
};
enum class Encap : std::uint8_t { kRoceV2, kRoceV1, kInfiniBand };
enum class Icrc : std::uint8_t { kGood, kBad, kUnchecked };
enum class Direction : std::uint8_t { kRx, kTx, kUnknown };
enum class Ecn : std::uint8_t { kNotEct, kEct1, kEct0, kCe };  // As on the wire.

// As in JSON and in metric labels.
constexpr std::string_view encap_name(Encap encap) {
  constexpr std::string_view kNames[] = {"rocev2", "rocev1", "ib"};
  return kNames[static_cast<std::size_t>(encap)];
}
constexpr std::string_view icrc_name(Icrc icrc) {
  constexpr std::string_view kNames[] = {"good", "bad", "unchecked"};
  return kNames[static_cast<std::size_t>(icrc)];
}
constexpr std::string_view direction_name(Direction direction) {
  constexpr std::string_view kNames[] = {"rx", "tx", "unknown"};
  return kNames[static_cast<std::size_t>(direction)];
}
constexpr std::string_view ecn_name(Ecn ecn) {
  constexpr std::string_view kNames[] = {"not_ect", "ect1", "ect0", "ce"};
  return kNames[static_cast<std::size_t>(ecn)];
}

// What the packet path needs to know of a frame, so that later stages seldom touch its bytes. Offsets count from the
// frame's first byte. Unless `kind` is kPacket, only `kind`, `flags` and `pause_priorities` have a meaning.
struct Packet {
  Address src;
  Address dst;
  std::uint32_t dest_qp;
  std::uint32_t psn;
  std::uint32_t dma_length;      // From the RETH, if kHasReth.
  std::uint16_t network_offset;  // The innermost IP header, RoCEv1's GRH, or the LRH.
  std::uint16_t bth_offset;
  std::uint16_t payload_offset;   // The end of the transport headers; it may lie beyond the captured bytes.
  std::uint16_t payload_length;   // On the wire, from the IP, GRH or LRH length; without pad bytes and ICRC.
  std::uint16_t udp_source_port;  // 0 unless RoCEv2.
  std::uint16_t ip_id;            // 0 unless IPv4.
  std::uint16_t vlan_tci;         // Of the innermost tag, if kHasVlan.
  std::uint16_t flags;
  FrameKind kind;
  Encap encap;
  Icrc icrc;
  Direction direction;
  std::uint8_t opcode;
  std::uint8_t traffic_class;     // DSCP and ECN. CE on an overlay's outer header counts (RFC 6040).
  std::uint8_t syndrome;          // From the AETH, if kHasAeth.
  std::uint8_t pause_priorities;  // kPause: a bit for each priority that is told to stop.
  std::uint32_t vni : 24;         // Of the innermost VXLAN or GENEVE header, if kHasVni; otherwise 0.
  std::uint32_t hop_limit : 8;    // Or IPv4's TTL. 0 on InfiniBand without a GRH.

  // The kHas flags are set only if that header was captured whole.
  static constexpr std::uint16_t kHasReth = 1 << 0;
  static constexpr std::uint16_t kHasAeth = 1 << 1;
  static constexpr std::uint16_t kHasVlan = 1 << 2;
  static constexpr std::uint16_t kAckRequested = 1 << 3;
  static constexpr std::uint16_t kCongested = 1 << 4;  // ECN's CE, or FECN on InfiniBand.
  static constexpr std::uint16_t kCnp = 1 << 5;
  static constexpr std::uint16_t kMad = 1 << 6;  // A UD SEND to QP 0 or 1: the payload is a management datagram.
  static constexpr std::uint16_t kCut = 1 << 7;  // Fewer bytes were captured than the packet's own length says.
  static constexpr std::uint16_t kTooShort = 1
                                             << 8;  // Its own length leaves no room for its opcode's headers and ICRC.
  static constexpr std::uint16_t kLinkPause = 1 << 9;  // kPause: for the whole link, so it names no priority.
  static constexpr std::uint16_t kDc =
      1 << 10;  // Mellanox DC on an RD opcode. Its syndromes are not RC's: no kHasAeth.
  static constexpr std::uint16_t kHasVni = 1 << 11;
  static constexpr std::uint16_t kIcmpError = 1 << 12;  // kNotRdma: pass it to icmp_error().

  bool has(std::uint16_t flag) const { return (flags & flag) != 0; }
  Ecn ecn() const { return static_cast<Ecn>(traffic_class & 3); }
  std::uint8_t dscp() const { return traffic_class >> 2; }
};

}  // namespace rocesniff::wire
