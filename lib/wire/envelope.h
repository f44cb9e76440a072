#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

enum class Tunnel : std::uint8_t { kNone, kIpInIp, kGre, kErspan, kVxlan, kGeneve, kMpls, kPbb, kGreMirror, kTzsp };

// As in JSON.
constexpr std::string_view tunnel_name(Tunnel tunnel) {
  constexpr std::string_view kNames[] = {"",       "ipip", "gre", "erspan",     "vxlan",
                                         "geneve", "mpls", "pbb", "gre_mirror", "tzsp"};
  return kNames[static_cast<std::size_t>(tunnel)];
}

// Where things lie in a frame, once its tags and tunnels are peeled off. Offsets count from its first byte.
struct Envelope {
  FrameKind kind = FrameKind::kNotRdma;
  Encap encap = Encap::kRoceV2;
  Tunnel tunnel = Tunnel::kNone;  // The outermost.

  // These two are of the overlay. A mirror's own headers say nothing about the traffic that it copies.
  bool outer_ce = false;
  std::optional<std::uint32_t> vni;

  // The innermost frame. A tunnel that carries bare IP makes it kRawIp.
  Link link = Link::kEthernet;
  std::uint32_t link_offset = 0;
  std::uint8_t vlan_tags = 0;
  std::uint16_t vlan_tci = 0;        // Of the innermost tag.
  std::uint16_t outer_vlan_tci = 0;  // Of the tag before that one.
  bool switch_tag = false;           // It has a timestamp or port tag of a switch, which libpcap's filters cannot skip.

  // As far as the walk got, also for frames that are not RDMA; 0 beyond that.
  std::uint16_t ether_type = 0;
  std::uint8_t ip_protocol = 0;
  std::uint32_t network_offset = 0;    // The IP header, GRH, LRH or pause opcode.
  std::uint32_t transport_offset = 0;  // What the IP header carries; 0 in a later fragment.
  bool fragment = false;
  bool icmp_error = false;  // With its whole header, at transport_offset.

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

// The frame that a mirror or an overlay wrapped; the frame itself if there is no tunnel. Behind a
// switch's tag it is the bare IP packet.
InnerFrame innermost(const Frame& frame, Link link, std::uint16_t udp_port = kRoceV2Port);

}  // namespace rocesniff::wire
