#include "rocesniff/wire/icmp.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "rocesniff/wire/envelope.h"

namespace rocesniff::wire {
namespace {

IcmpError::Reason reason_of(bool ipv4, std::uint8_t type, std::uint8_t code) {
  using enum IcmpError::Reason;
  if (ipv4 ? type == ICMP_DEST_UNREACH && code == ICMP_FRAG_NEEDED : type == ICMP6_PACKET_TOO_BIG) return kTooBig;
  if (type == (ipv4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH)) return kUnreachable;
  return type == (ipv4 ? ICMP_TIME_EXCEEDED : ICMP6_TIME_EXCEEDED) ? kTimeExceeded : kParameterProblem;
}

Address ip_source(const std::uint8_t* ip) {
  return *ip >> 4 == 4 ? Address::from_ipv4(ip + 12) : Address::from_gid(ip + 8);
}
Address ip_destination(const std::uint8_t* ip) {
  return *ip >> 4 == 4 ? Address::from_ipv4(ip + 16) : Address::from_gid(ip + 24);
}

}  // namespace

std::optional<IcmpError> icmp_error(const Frame& frame, const Packet& packet, std::uint16_t udp_port) {
  if (!packet.has(Packet::kIcmpError) || packet.payload_offset + packet.payload_length > frame.captured) {
    return std::nullopt;
  }
  const Frame quote = Frame::whole(frame.bytes().subspan(packet.payload_offset, packet.payload_length));
  const Envelope at = open_envelope(quote, Link::kRawIp, udp_port);
  if (at.kind != FrameKind::kPacket && at.kind != FrameKind::kMalformed) return std::nullopt;
  if (at.encap != Encap::kRoceV2) return std::nullopt;

  const std::uint8_t* ip = frame.data + packet.network_offset;
  const std::uint8_t* icmp = quote.data - kIcmpSize;
  const bool ipv4 = *ip >> 4 == 4;
  IcmpError error{.reason = reason_of(ipv4, icmp[0], icmp[1]),
                  .type = icmp[0],
                  .code = icmp[1],
                  .sender = ip_source(ip),
                  .src = ip_source(quote.data + at.network_offset),
                  .dst = ip_destination(quote.data + at.network_offset),
                  .udp_source_port = load16(quote.data + at.transport_offset)};
  if (error.reason == IcmpError::Reason::kTooBig) error.mtu = ipv4 ? load16(icmp + 6) : load32(icmp + 4);
  if (at.bth_offset + 8 <= at.readable) error.dest_qp = load24(quote.data + at.bth_offset + 5);
  return error;
}

}  // namespace rocesniff::wire
