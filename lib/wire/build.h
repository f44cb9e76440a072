#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "rocesniff/wire/address.h"
#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/headers.h"
#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/packet.h"

// Builds what decode() and parse_headers() read, with lengths, padding and checksums filled in.
namespace rocesniff::wire {

// All that comes before the BTH. The addresses choose the rest: RoCEv2 uses IPv4 if both are IPv4, and InfiniBand has
// a GRH unless both are LIDs.
struct Route {
  Encap encap = Encap::kRoceV2;
  Address src;
  Address dst;
  Mac src_mac{2, 0, 0, 0, 0, 1};
  Mac dst_mac{2, 0, 0, 0, 0, 2};
  std::optional<std::uint16_t> vlan_tci;  // The priority is its top three bits.
  std::uint8_t traffic_class = 0;         // DSCP and ECN.
  std::uint8_t hop_limit = 64;
  std::uint32_t flow_label = 0;
  std::uint16_t ip_id = 0;
  bool dont_fragment = true;
  std::uint16_t udp_source_port = 0xc000;
  std::uint16_t udp_dest_port = kRoceV2Port;
  std::uint8_t virtual_lane = 0;
  std::uint8_t service_level = 0;
  std::uint16_t src_lid = 0;  // Beside a GRH. Without one, `src` and `dst` are the LIDs.
  std::uint16_t dst_lid = 0;

  Link link() const { return encap == Encap::kInfiniBand ? Link::kInfiniBand : Link::kEthernet; }
  // The way back. The UDP ports stay, as they do in RoCEv2.
  Route reversed() const;
};

struct PacketSpec {
  Route route;
  TransportHeaders headers;
  Bytes payload;                // It may already lie at its place in the output.
  bool keep_pad_count = false;  // Pads as the BTH says, rather than to a multiple of four bytes.
};

// The whole frame's size, and where its payload starts.
std::size_t built_size(const PacketSpec& spec);
std::size_t built_payload_offset(const PacketSpec& spec);

// Returns the frame's size, and does not allocate. Throws Error if the packet outgrows `out` or its length field.
std::size_t build(const PacketSpec& spec, MutableBytes out);
std::vector<std::uint8_t> build(const PacketSpec& spec);

// Tells `dest_qp`, at the route's destination, to slow down.
PacketSpec cnp_for(const Route& route, std::uint32_t dest_qp);

// A PFC frame that gives each priority in the mask this time, in units of 512 bit times; 0 resumes.
std::vector<std::uint8_t> build_pause(const Mac& src, std::uint8_t priorities, std::uint16_t quanta);

// Makes an edited frame valid again: its IPv4 checksum, ICRC and VCRC. False if it holds no whole packet.
bool reseal(MutableBytes frame, Link link = Link::kEthernet, std::uint16_t udp_port = kRoceV2Port);

}  // namespace rocesniff::wire
