#pragma once

#include <cstdint>

#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

enum class Tunnel : std::uint8_t { kNone, kIpInIp, kGre, kErspan, kVxlan };

// Where things lie in a frame, once its tags and tunnels are peeled off. Offsets count from its first byte.
struct Envelope {
  FrameKind kind = FrameKind::kNotRdma;
  Encap encap = Encap::kRoceV2;
  Tunnel tunnel = Tunnel::kNone;  // The outermost.

  // The innermost frame. A tunnel that carries bare IP makes it kRawIp.
  Link link = Link::kEthernet;
  std::uint32_t link_offset = 0;
  std::uint8_t vlan_tags = 0;
  std::uint16_t vlan_tci = 0;  // Of the innermost tag.

  // As far as the walk got, also for frames that are not RDMA; 0 beyond that.
  std::uint16_t ether_type = 0;
  std::uint8_t ip_protocol = 0;
  std::uint32_t network_offset = 0;    // The IP header, GRH, LRH or pause opcode.
  std::uint32_t transport_offset = 0;  // What the IP header carries; 0 in a later fragment.
  bool fragment = false;

  std::uint32_t bth_offset = 0;
  std::uint32_t end = 0;       // Just past the ICRC, by the packet's own length.
  std::uint32_t readable = 0;  // The end of what was captured of it, without padding or trailers.
};

// `udp_port` is taken as RoCEv2 besides 4791.
Envelope open_envelope(const Frame& frame, Link link, std::uint16_t udp_port = kRoceV2Port);

struct InnerFrame {
  Frame frame;
  Link link = Link::kEthernet;
};

// The frame that a mirror or an overlay wrapped; the frame itself if there is no tunnel.
InnerFrame innermost(const Frame& frame, Link link, std::uint16_t udp_port = kRoceV2Port);

}  // namespace rocesniff::wire
