#pragma once

#include <cstdint>
#include <optional>

#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

// An ICMP or ICMPv6 error about a RoCEv2 packet, which it quotes.
struct IcmpError {
  enum class Reason : std::uint8_t { kUnreachable, kTooBig, kTimeExceeded, kParameterProblem };

  Reason reason = Reason::kUnreachable;  // The same for both versions of IP, unlike `type` and `code`.
  std::uint8_t type = 0;
  std::uint8_t code = 0;
  Address sender;
  std::uint32_t mtu = 0;  // kTooBig: the largest IP packet that the next hop takes; 0 if the router did not say.

  // Of the quoted packet.
  Address src;
  Address dst;
  std::uint16_t udp_source_port = 0;
  std::optional<std::uint32_t> dest_qp;  // Many routers quote only the UDP header.
};

// Worth calling only if `packet` has Packet::kIcmpError. Nothing if the error is about other traffic.
std::optional<IcmpError> icmp_error(const Frame& frame, const Packet& packet, std::uint16_t udp_port = kRoceV2Port);

}  // namespace rocesniff::wire
