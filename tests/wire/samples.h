#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/wire/build.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::wire {

using Buffer = std::vector<std::uint8_t>;

// Spaces are passed over.
inline Buffer from_hex(std::string_view text) {
  std::string digits(text);
  std::erase(digits, ' ');
  Buffer bytes;
  for (std::size_t i = 0; i < digits.size(); i += 2) bytes.push_back(std::stoi(digits.substr(i, 2), nullptr, 16));
  return bytes;
}

inline Buffer operator+(Buffer front, const Buffer& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

inline Address address(std::string_view text) { return Address::parse(text).value(); }

inline Route ipv4_route() { return {.src = address("192.0.2.1"), .dst = address("192.0.2.2"), .traffic_class = 106}; }
inline Route lid_route() { return {.encap = Encap::kInfiniBand, .src = address("lid:4"), .dst = address("lid:14")}; }

// One of each way to carry a BTH.
inline std::vector<Route> all_routes() {
  const Route ipv6{.src = address("2001:db8::1"), .dst = address("2001:db8::2"), .flow_label = 0x12345};
  std::vector<Route> routes{ipv4_route(), ipv6, ipv6};
  routes.back().encap = Encap::kRoceV1;
  for (std::size_t i = 0; i < 3; ++i) routes.emplace_back(Route(routes[i])).vlan_tci = 0x6064;
  routes.push_back(lid_route());
  routes.push_back({.encap = Encap::kInfiniBand, .src = ipv6.src, .dst = ipv6.dst, .src_lid = 4, .dst_lid = 14});
  return routes;
}

inline Buffer sample_write(const Route& route) {
  static const Buffer payload = from_hex("01020304 05");
  return build({.route = route,
                .headers = {.bth = {.opcode = op::kWriteOnly, .dest_qp = 0x12a, .ack_request = true, .psn = 7},
                            .reth = {.address = 0x1000, .rkey = 0x22, .length = 5}},
                .payload = payload});
}

inline Packet decoded(const Buffer& frame, Link link = Link::kEthernet) {
  return decode(Frame::whole(frame), {.link = link});
}

}  // namespace rocesniff::wire
