#include "rocesniff/wire/decode.h"

#include <algorithm>
#include <array>

#include "rocesniff/wire/envelope.h"
#include "rocesniff/wire/icrc.h"
#include "rocesniff/wire/opcode.h"
#include "rocesniff/wire/pause.h"
#include "rocesniff/wire/psn.h"

namespace rocesniff::wire {
namespace {

constexpr std::uint16_t flag_if(bool condition, std::uint16_t flag) { return condition * flag; }

[[gnu::always_inline]] inline void read_ipv4(const std::uint8_t* ip, Packet& packet) {
  packet.src = Address::from_ipv4(ip + 12);
  packet.dst = Address::from_ipv4(ip + 16);
  packet.traffic_class = ip[1];
  packet.ip_id = load16(ip + 4);
  packet.hop_limit = ip[8];
}

// Or an IPv6 header.
void read_grh(const std::uint8_t* grh, Packet& packet) {
  packet.src = Address::from_gid(grh + 8);
  packet.dst = Address::from_gid(grh + 24);
  packet.traffic_class = static_cast<std::uint8_t>(load16(grh) >> 4);
  packet.hop_limit = grh[7];
}

constexpr std::uint32_t pad_count_of(const std::uint8_t* bth) { return bth[1] >> 4 & 3; }

// What an opcode alone says of a packet whose headers are all there. Opcodes come in no order that a branch predictor
// could learn, so an absent field is read from the BTH and masked.
struct Shape {
  std::uint32_t dma_length_mask = 0;
  std::uint16_t flags = 0;
  std::uint8_t syndrome_mask = 0;
  std::uint8_t dma_length_at = 0;  // These three count from the BTH.
  std::uint8_t syndrome_at = 0;
  std::uint8_t payload_at = 0;
  bool needs_care = false;  // It may be a MAD, or DC.
};

constexpr Shape shape_of(const OpcodeInfo& info) {
  Shape shape{.flags = flag_if(info.operation == Operation::kCnp, Packet::kCnp),
              .payload_at = static_cast<std::uint8_t>(kBthSize + info.header_bytes),
              .needs_care = info.transport == Transport::kRd || info.transport == Transport::kUd};
  if (info.has(header::kReth)) {
    shape.flags |= Packet::kHasReth;
    shape.dma_length_mask = ~0U;
    shape.dma_length_at = static_cast<std::uint8_t>(kBthSize + info.reth_offset + 12);
  }
  if (info.has(header::kAeth)) {
    shape.flags |= Packet::kHasAeth;
    shape.syndrome_mask = 0xff;
    shape.syndrome_at = static_cast<std::uint8_t>(kBthSize + info.aeth_offset);
  }
  return shape;
}

constexpr auto kShapes = [] {
  std::array<Shape, 256> shapes;
  for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i] = shape_of(opcode_info(static_cast<std::uint8_t>(i)));
  return shapes;
}();

// For any packet: it leaves out the headers that were cut off, or that the packet's length has no room for.
Shape checked_shape(const std::uint8_t* bth, const Envelope& at) {
  OpcodeInfo info = opcode_info(bth[0]);
  const bool dc = info.known() && at.readable > at.bth_offset + kBthSize && is_dc(bth);
  if (dc) info = dc_opcode_info(bth[0]);
  const std::uint32_t after_bth = at.bth_offset + kBthSize;
  const std::uint32_t headers_end = std::min(at.readable, at.end - kIcrcSize);
  if (after_bth + info.reth_offset + 16 > headers_end) info.headers &= ~header::kReth;
  if (after_bth + info.aeth_offset + 4 > headers_end || dc) info.headers &= ~header::kAeth;
  Shape shape = shape_of(info);
  shape.flags |= flag_if(dc, Packet::kDc) | flag_if(bth[0] == kUdSendOnly && load24(bth + 5) <= 1, Packet::kMad) |
                 flag_if(at.end < after_bth + info.header_bytes + pad_count_of(bth) + kIcrcSize, Packet::kTooShort);
  return shape;
}

// Fills in all but the network header's fields, which must be there already.
[[gnu::always_inline]] inline void read_transport(const std::uint8_t* data, const Envelope& at, const Shape& shape,
                                                  const DecodeOptions& options, Packet& packet) {
  const std::uint8_t* bth = data + at.bth_offset;
  const std::uint32_t payload_offset = at.bth_offset + shape.payload_at;
  const std::uint32_t least_end = payload_offset + pad_count_of(bth) + kIcrcSize;
  const bool congested = at.encap == Encap::kInfiniBand ? (bth[4] & 0x80) != 0 : packet.ecn() == Ecn::kCe;
  packet.flags = shape.flags | flag_if(at.vlan_tags != 0, Packet::kHasVlan) | flag_if(congested, Packet::kCongested) |
                 flag_if(bth[8] >> 7, Packet::kAckRequested) | flag_if(at.readable < at.end, Packet::kCut) |
                 flag_if(at.vni.has_value(), Packet::kHasVni);
  packet.vni = at.vni.value_or(0);
  packet.payload_offset = static_cast<std::uint16_t>(payload_offset);
  packet.payload_length = static_cast<std::uint16_t>(std::max(at.end, least_end) - least_end);
  packet.dma_length = load32(bth + shape.dma_length_at) & shape.dma_length_mask;
  packet.syndrome = bth[shape.syndrome_at] & shape.syndrome_mask;
  packet.kind = FrameKind::kPacket;
  packet.encap = at.encap;
  packet.opcode = bth[0];
  packet.dest_qp = load32(bth + 4) & kMaxQp;
  packet.psn = load32(bth + 8) & kPsnMask;
  packet.network_offset = static_cast<std::uint16_t>(at.network_offset);
  packet.bth_offset = static_cast<std::uint16_t>(at.bth_offset);
  packet.udp_source_port = at.encap == Encap::kRoceV2 ? load16(bth - kUdpSize) : 0;
  packet.vlan_tci = at.vlan_tci;
  packet.pause_priorities = 0;
  packet.direction =
      options.local.direction(packet.src, packet.dst, at.link == Link::kEthernet ? data + at.link_offset : nullptr);

  packet.icrc = Icrc::kUnchecked;
  if (at.readable == at.end && at.end >= at.bth_offset + kBthSize + kIcrcSize && options.check_icrc &&
      (options.check_tx_icrc || packet.direction != Direction::kTx)) {
    const std::uint8_t* icrc = data + at.end - kIcrcSize;
    const std::uint32_t expected =
        compute_icrc(at.encap, {data + at.network_offset, icrc}, at.bth_offset - at.network_offset);
    packet.icrc = load_native<std::uint32_t>(icrc) == expected ? Icrc::kGood : Icrc::kBad;
  }
}

void read_pause(const Frame& frame, std::uint32_t offset, Packet& packet) {
  packet.network_offset = static_cast<std::uint16_t>(offset);
  const Pause pause = parse_pause(frame, packet);
  packet.flags = flag_if(pause.link.value_or(0) != 0, Packet::kLinkPause);
  for (std::size_t priority = 0; priority < pause.priorities.size(); ++priority) {
    if (pause.priorities[priority].value_or(0) != 0) packet.pause_priorities |= 1U << priority;
  }
}

[[gnu::noinline]] void decode_any(const Frame& frame, const DecodeOptions& options, Packet& packet) {
  const Envelope at = open_envelope(frame, options.link, options.udp_port);
  packet = {.kind = at.kind, .encap = at.encap, .icrc = Icrc::kUnchecked, .direction = Direction::kUnknown};
  const std::uint8_t* network = frame.data + at.network_offset;
  if (at.kind == FrameKind::kPause) read_pause(frame, at.network_offset, packet);
  if (at.icmp_error) {
    packet.flags = Packet::kIcmpError;
    packet.network_offset = static_cast<std::uint16_t>(at.network_offset);
    packet.payload_offset = static_cast<std::uint16_t>(at.transport_offset + kIcmpSize);
    packet.payload_length = static_cast<std::uint16_t>(at.readable - packet.payload_offset);
  }
  if (at.kind != FrameKind::kPacket) return;

  if (at.ether_type == kEtherTypeIpv4) {
    read_ipv4(network, packet);
  } else if (at.encap != Encap::kInfiniBand) {
    read_grh(network, packet);
  } else if (at.bth_offset > kLrhSize) {
    read_grh(network + kLrhSize, packet);
  } else {
    packet.src = Address::from_lid(load16(network + 6));
    packet.dst = Address::from_lid(load16(network + 2));
  }
  // The tunnel's exit copies CE to a packet that is ECN-capable, and drops one that is not (RFC 6040, section 4.2).
  if (at.outer_ce && at.encap == Encap::kRoceV2 && packet.ecn() != Ecn::kNotEct) packet.traffic_class |= 3;
  read_transport(frame.data, at, checked_shape(frame.data + at.bth_offset, at), options, packet);
}

// Nearly every frame is Ethernet, one VLAN tag or none, plain IP and UDP, with all its headers. With these offsets
// known to the compiler, most of read_transport() folds away. Returns false for decode_any() to take over.
template <std::uint8_t kVlanTags, std::uint16_t kEtherType>
[[gnu::always_inline]] inline bool decode_plain(const Frame& frame, const DecodeOptions& options, Packet& packet) {
  constexpr bool kIpv4 = kEtherType == kEtherTypeIpv4;
  constexpr std::uint32_t kIp = kEthernetSize + kVlanTags * kVlanTagSize;
  constexpr std::uint32_t kUdp = kIp + (kIpv4 ? kIpv4Size : kIpv6Size);
  constexpr std::uint32_t kBth = kUdp + kUdpSize;
  const std::uint8_t* data = frame.data;
  const std::uint8_t* ip = data + kIp;
  if (frame.captured < kBth + kBthSize || load16(ip - 2) != kEtherType) return false;
  if (kVlanTags != 0 && load16(data + kEthernetSize - 2) != kEtherTypeVlan) return false;

  const bool plain_udp =
      kIpv4 ? ip[0] == 0x45 && (load32(ip + 6) & 0x3fff00ff) == kProtocolUdp : ip[0] >> 4 == 6 && ip[6] == kProtocolUdp;
  const std::uint16_t port = load16(data + kUdp + 2);
  const std::uint32_t end = kIpv4 ? kIp + load16(ip + 2) : kUdp + load16(ip + 4);
  if (!plain_udp || (port != kRoceV2Port && port != options.udp_port)) return false;
  const Shape& shape = kShapes[data[kBth]];
  const std::uint32_t payload = kBth + shape.payload_at;
  if (shape.needs_care || frame.captured < payload || end < payload + pad_count_of(data + kBth) + kIcrcSize)
    return false;

  const Envelope at{.vlan_tags = kVlanTags,
                    .vlan_tci = kVlanTags != 0 ? load16(data + kEthernetSize) : std::uint16_t{0},
                    .network_offset = kIp,
                    .bth_offset = kBth,
                    .end = end,
                    .readable = std::min(frame.captured, end)};
  if constexpr (kIpv4) {
    read_ipv4(ip, packet);
  } else {
    read_grh(ip, packet);
    packet.ip_id = 0;
  }
  read_transport(data, at, shape, options, packet);
  return true;
}

[[gnu::always_inline]] inline void decode_into(const Frame& frame, const DecodeOptions& options, Packet& packet) {
  const bool done = options.link == Link::kEthernet && (decode_plain<0, kEtherTypeIpv4>(frame, options, packet) ||
                                                        decode_plain<1, kEtherTypeIpv4>(frame, options, packet) ||
                                                        decode_plain<0, kEtherTypeIpv6>(frame, options, packet) ||
                                                        decode_plain<1, kEtherTypeIpv6>(frame, options, packet));
  if (!done) decode_any(frame, options, packet);
}

constexpr std::uint32_t kCacheLine = 64;

// For its ICRC. The processor looks ahead only within a page, and only once the CRC has waited for the first lines.
[[gnu::always_inline]] inline void prefetch_body(const Frame& frame) {
  if (frame.captured < frame.wire_length) return;
  for (std::uint32_t at = 2 * kCacheLine; at < frame.captured; at += kCacheLine)
    __builtin_prefetch(frame.data + at, 0, 1);
}

[[gnu::always_inline]] inline void prefetch_headers(const Frame& frame) {
  __builtin_prefetch(frame.data);
  __builtin_prefetch(frame.data + std::min(frame.captured, kCacheLine));
}

Bytes captured_part(const Frame& frame, std::uint32_t start, std::uint32_t end) {
  end = std::min(end, frame.captured);
  return start < end ? Bytes(frame.data + start, end - start) : Bytes();
}

}  // namespace

Packet decode(const Frame& frame, const DecodeOptions& options) {
  Packet packet;
  decode({&frame, 1}, options, {&packet, 1});
  return packet;
}

void decode(std::span<const Frame> frames, const DecodeOptions& options, std::span<Packet> packets) {
  constexpr std::size_t kAhead = 8;
  for (const Frame& frame : frames.first(std::min(kAhead, frames.size()))) prefetch_headers(frame);
  Packet* packet = packets.first(frames.size()).data();
  for (std::size_t i = 0; i < frames.size(); ++i) {
    if (i + kAhead < frames.size()) prefetch_headers(frames[i + kAhead]);
    if (options.check_icrc && i + 1 < frames.size()) prefetch_body(frames[i + 1]);
    decode_into(frames[i], options, packet[i]);
  }
}

Bytes payload_bytes(const Frame& frame, const Packet& packet) {
  return captured_part(frame, packet.payload_offset, packet.payload_offset + packet.payload_length);
}

Bytes transport_bytes(const Frame& frame, const Packet& packet) {
  // Where the lengths contradict the opcode, what follows the BTH may be the ICRC or padding.
  const bool trusted = !packet.has(Packet::kTooShort);
  return captured_part(frame, packet.bth_offset, trusted ? packet.payload_offset : packet.bth_offset + kBthSize);
}

}  // namespace rocesniff::wire
