#pragma once

#include <cstdint>

#include "rocesniff/wire/build.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::traffic {

// DSCP 26 with ECT(0), as most RoCE networks set for their lossless class; and DSCP 48, a ConnectX's own for CNPs.
inline constexpr std::uint8_t kLosslessClass = 106;
inline constexpr std::uint8_t kCnpClass = 194;

// Application data that looks like nothing in particular.
wire::Bytes filler_payload(std::size_t length);

// The made-up network that generated traffic runs on: hosts 10.0.SUBNET.N, whose LID on InfiniBand is N.
struct Site {
  static constexpr std::uint8_t kLocalHost = 1;  // Where the capture is taken.

  std::uint8_t subnet = 0;
  wire::Encap encap = wire::Encap::kRoceV2;

  wire::Address ip(std::uint8_t host) const {
    const std::uint8_t bytes[] = {10, 0, subnet, host};
    return wire::Address::from_ipv4(bytes);
  }
  wire::Address ipv6(std::uint8_t host) const {
    const std::uint8_t bytes[] = {0xfd, 0, 0, 0, 0, 0, 0, subnet, 0, 0, 0, 0, 0, 0, 0, host};
    return wire::Address::from_gid(bytes);
  }
  // As it stands in packets.
  wire::Address address(std::uint8_t host) const {
    return encap == wire::Encap::kInfiniBand ? wire::Address::from_lid(host) : ip(host);
  }
  wire::Mac mac(std::uint8_t host) const { return {2, 0, 10, 0, subnet, host}; }
  wire::Link link() const {
    return encap == wire::Encap::kInfiniBand ? wire::Link::kInfiniBand : wire::Link::kEthernet;
  }
  wire::Route route(std::uint8_t from, std::uint8_t to, std::uint8_t traffic_class) const {
    return {.encap = encap,
            .src = address(from),
            .dst = address(to),
            .src_mac = mac(from),
            .dst_mac = mac(to),
            .traffic_class = traffic_class};
  }
  wire::LocalIdentity local() const { return {{address(kLocalHost)}, {mac(kLocalHost)}, {}}; }
};

}  // namespace rocesniff::traffic
