#include "rocesniff/wire/build.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/wire/envelope.h"
#include "rocesniff/wire/icrc.h"

namespace rocesniff::wire {
namespace {

bool uses_ipv4(const Route& route) {
  return route.encap == Encap::kRoceV2 && route.src.is_ipv4() && route.dst.is_ipv4();
}

// Offsets in the frame.
struct BuildPlan {
  std::size_t network = 0;
  std::size_t bth = 0;
  std::size_t payload = 0;
  std::size_t pad_count = 0;
  std::size_t end = 0;  // Past the ICRC.
  std::size_t size = 0;
};

BuildPlan plan_for(const PacketSpec& spec) {
  const Route& route = spec.route;
  BuildPlan plan;
  if (route.encap == Encap::kInfiniBand) {
    plan.bth = route.src.is_lid() && route.dst.is_lid() ? kLrhSize : kLrhSize + kGrhSize;
  } else {
    plan.network = route.vlan_tci ? kEthernetSize + kVlanTagSize : kEthernetSize;
    plan.bth = plan.network + (uses_ipv4(route) ? kIpv4Size : kGrhSize);
    if (route.encap == Encap::kRoceV2) plan.bth += kUdpSize;
  }
  plan.payload = plan.bth + kBthSize + opcode_info(spec.headers.bth.opcode).header_bytes;
  plan.pad_count = (spec.keep_pad_count ? spec.headers.bth.pad_count : -spec.payload.size()) & 3;
  plan.end = plan.payload + spec.payload.size() + plan.pad_count + kIcrcSize;
  plan.size = route.encap == Encap::kInfiniBand ? plan.end + kVcrcSize : plan.end;
  return plan;
}

void write_ethernet(const Route& route, std::uint16_t ether_type, std::uint8_t* out) {
  out = std::copy(route.dst_mac.begin(), route.dst_mac.end(), out);
  out = std::copy(route.src_mac.begin(), route.src_mac.end(), out);
  if (route.vlan_tci) {
    store16(out, kEtherTypeVlan);
    store16(out + 2, *route.vlan_tci);
    out += kVlanTagSize;
  }
  store16(out, ether_type);
}

void write_ipv4_header(const Route& route, std::size_t length, std::uint8_t* ip) {
  ip[0] = 0x45;
  ip[1] = route.traffic_class;
  store16(ip + 2, static_cast<std::uint16_t>(length));
  store16(ip + 4, route.ip_id);
  store16(ip + 6, route.dont_fragment ? 0x4000 : 0);
  ip[8] = route.hop_limit;
  ip[9] = kProtocolUdp;
  std::memcpy(ip + 12, &route.src.bytes[12], 4);
  std::memcpy(ip + 16, &route.dst.bytes[12], 4);
}

// Or an IPv6 header. `length` includes it.
void write_grh(const Route& route, std::uint8_t next_header, std::size_t length, std::uint8_t* grh) {
  store32(grh, 6U << 28 | std::uint32_t{route.traffic_class} << 20 | (route.flow_label & 0xfffff));
  store16(grh + 4, static_cast<std::uint16_t>(length - kGrhSize));
  grh[6] = next_header;
  grh[7] = route.hop_limit;
  store_native(grh + 8, route.src.bytes);
  store_native(grh + 24, route.dst.bytes);
}

void write_lrh(const Route& route, bool global, std::size_t length, std::uint8_t* lrh) {
  lrh[0] = static_cast<std::uint8_t>(route.virtual_lane << 4);
  lrh[1] = static_cast<std::uint8_t>(route.service_level << 4 | (global ? kLrhNextGrh : kLrhNextBth));
  store16(lrh + 2, global ? route.dst_lid : route.dst.lid());
  store16(lrh + 4, static_cast<std::uint16_t>(length / 4));
  store16(lrh + 6, global ? route.src_lid : route.src.lid());
}

void write_route(const Route& route, const BuildPlan& plan, std::uint8_t* out) {
  std::uint8_t* network = out + plan.network;
  const std::size_t length = plan.end - plan.network;
  if (route.encap == Encap::kInfiniBand) {
    const bool global = plan.bth > kLrhSize;
    write_lrh(route, global, length, out);
    if (global) write_grh(route, kProtocolBth, length - kLrhSize, out + kLrhSize);
    return;
  }
  if (route.encap == Encap::kRoceV1) {
    write_ethernet(route, kEtherTypeRoceV1, out);
    write_grh(route, kProtocolBth, length, network);
    return;
  }
  if (uses_ipv4(route)) {
    write_ethernet(route, kEtherTypeIpv4, out);
    write_ipv4_header(route, length, network);
  } else {
    write_ethernet(route, kEtherTypeIpv6, out);
    write_grh(route, kProtocolUdp, length, network);
  }
  std::uint8_t* udp = out + plan.bth - kUdpSize;
  store16(udp, route.udp_source_port);
  store16(udp + 2, route.udp_dest_port);
  store16(udp + 4, static_cast<std::uint16_t>(plan.end - plan.bth + kUdpSize));
}

void seal_ipv4(std::uint8_t* ip) {
  store16(ip + 10, 0);
  std::uint32_t sum = 0;
  for (std::size_t i = 0; i < (ip[0] & 0x0fU) * 4; i += 2) sum += load16(ip + i);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  store16(ip + 10, static_cast<std::uint16_t>(~sum));
}

void seal(Encap encap, const BuildPlan& plan, std::uint8_t* frame) {
  std::uint8_t* network = frame + plan.network;
  std::uint8_t* icrc = frame + plan.end - kIcrcSize;
  if (encap == Encap::kRoceV2) {
    if (*network >> 4 == 4) seal_ipv4(network);
    store16(frame + plan.bth - kUdpSize + 6, 0);  // No UDP checksum, as cards send it, even over IPv6.
  }
  store_native(icrc, compute_icrc(encap, {network, icrc}, plan.bth - plan.network));
  if (encap == Encap::kInfiniBand && plan.size >= plan.end + kVcrcSize) {
    store_native(frame + plan.end, compute_vcrc({frame, plan.end}));
  }
}

void check_fits(const PacketSpec& spec, const BuildPlan& plan, std::size_t room) {
  const bool infiniband = spec.route.encap == Encap::kInfiniBand;
  const std::size_t longest = infiniband ? 0x7ff * 4 : 0xffff;
  if (plan.end - plan.network > longest) {
    throw Error(fmt::format("a payload of {} bytes is too long: one packet holds {} bytes, headers included",
                            spec.payload.size(), longest));
  }
  if (infiniband && plan.end % 4 != 0) throw Error("an InfiniBand packet must be padded to a multiple of four bytes");
  if (plan.size > room) throw Error(fmt::format("a frame of {} bytes does not fit a buffer of {}", plan.size, room));
}

}  // namespace

Route Route::reversed() const {
  Route back = *this;
  std::swap(back.src, back.dst);
  std::swap(back.src_mac, back.dst_mac);
  std::swap(back.src_lid, back.dst_lid);
  return back;
}

std::size_t built_size(const PacketSpec& spec) { return plan_for(spec).size; }

std::size_t built_payload_offset(const PacketSpec& spec) { return plan_for(spec).payload; }

std::size_t build(const PacketSpec& spec, MutableBytes out) {
  const BuildPlan plan = plan_for(spec);
  check_fits(spec, plan, out.size());
  std::uint8_t* frame = out.data();
  if (!spec.payload.empty() && spec.payload.data() != frame + plan.payload) {
    std::memmove(frame + plan.payload, spec.payload.data(), spec.payload.size());
  }
  std::fill_n(frame + plan.payload + spec.payload.size(), plan.pad_count, 0);
  write_route(spec.route, plan, frame);
  write_headers(spec.headers, frame + plan.bth);
  frame[plan.bth + 1] = static_cast<std::uint8_t>((frame[plan.bth + 1] & 0xcf) | plan.pad_count << 4);
  seal(spec.route.encap, plan, frame);
  return plan.size;
}

std::vector<std::uint8_t> build(const PacketSpec& spec) {
  std::vector<std::uint8_t> frame(built_size(spec));
  build(spec, frame);
  return frame;
}

PacketSpec cnp_for(const Route& route, std::uint32_t dest_qp) {
  const std::uint8_t opcode = route.encap == Encap::kInfiniBand ? kInfiniBandCnp : kRoceCnp;
  return {.route = route, .headers = {.bth = {.opcode = opcode, .becn = true, .dest_qp = dest_qp}}};
}

std::vector<std::uint8_t> build_pause(const Mac& src, std::uint8_t priorities, std::uint16_t quanta) {
  constexpr std::size_t kShortestFrame = 60;
  std::vector<std::uint8_t> frame(kShortestFrame);
  write_ethernet({.src_mac = src, .dst_mac = {0x01, 0x80, 0xc2, 0, 0, 0x01}}, kEtherTypePause, frame.data());
  std::uint8_t* pause = &frame[kEthernetSize];
  store16(pause, kPriorityPauseOpcode);
  store16(pause + 2, priorities);
  for (int priority = 0; priority < 8; ++priority) {
    if ((priorities >> priority & 1) != 0) store16(pause + 4 + 2 * priority, quanta);
  }
  return frame;
}

bool reseal(MutableBytes frame, Link link, std::uint16_t udp_port) {
  const Envelope at = open_envelope(Frame::whole(frame), link, udp_port);
  if (at.kind != FrameKind::kPacket || at.readable < at.end || at.end < at.bth_offset + kBthSize + kIcrcSize) {
    return false;
  }
  seal(at.encap, {.network = at.network_offset, .bth = at.bth_offset, .end = at.end, .size = frame.size()},
       frame.data());
  return true;
}

}  // namespace rocesniff::wire
