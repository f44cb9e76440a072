#include "rocesniff/wire/envelope.h"

#include <algorithm>

#include "rocesniff/wire/bytes.h"

namespace rocesniff::wire {
namespace {

// Peels one header a step. Each step consumes bytes, so the walk ends.
class EnvelopeWalk {
 public:
  EnvelopeWalk(const Frame& frame, std::uint16_t udp_port) : data_(frame.data), udp_port_(udp_port) {
    found_.readable = frame.captured;
  }

  Envelope run(Link link) {
    found_.link = link;
    Layer next = first_layer(link);
    while (next != Layer::kDone && at_ <= kMaxHeaderBytes) next = step(next);
    return found_;
  }

 private:
  enum class Layer { kDone, kEthernet, kEtherType, kAnyIp, kIpProtocol };

  // Far more than any real stack of tunnels, and it keeps Packet's offsets within 16 bits.
  static constexpr std::uint32_t kMaxHeaderBytes = 4096;

  static constexpr std::uint16_t kEtherTypeQinQ = 0x88a8;
  static constexpr std::uint16_t kEtherTypeOldQinQ = 0x9100;
  static constexpr std::uint16_t kGreEthernet = 0x6558;
  static constexpr std::uint16_t kGreErspan = 0x88be;  // Types I and II.
  static constexpr std::uint16_t kGreErspan3 = 0x22eb;
  static constexpr std::uint16_t kVxlanPort = 4789;
  static constexpr std::uint16_t kLinuxVxlanPort = 8472;
  enum Protocol : std::uint8_t {
    kHopByHop = 0,
    kIpv4InIp = 4,
    kIpv6InIp = 41,
    kRouting = 43,
    kFragment = 44,
    kGre = 47,
    kAuthentication = 51,
    kDestinationOptions = 60,
  };

  bool have(std::uint32_t bytes) const { return at_ + bytes <= found_.readable; }
  const std::uint8_t* here() const { return data_ + at_; }

  Layer first_layer(Link link) {
    switch (link) {
      case Link::kEthernet: return Layer::kEthernet;
      case Link::kRawIp: return Layer::kAnyIp;
      case Link::kLinuxCooked: return link_header(16, 14);
      case Link::kLinuxCooked2: return link_header(20, 0);
      case Link::kInfiniBand: return lrh();
    }
    return Layer::kDone;
  }

  Layer step(Layer layer) {
    switch (layer) {
      case Layer::kEthernet: return link_header(kEthernetSize, 12);
      case Layer::kEtherType: return by_ether_type();
      case Layer::kAnyIp: return any_ip();
      case Layer::kIpProtocol: return by_ip_protocol();
      case Layer::kDone: break;
    }
    return Layer::kDone;
  }

  Layer link_header(std::uint32_t size, std::uint32_t type_offset) {
    if (!have(size)) return Layer::kDone;
    found_.ether_type = load16(here() + type_offset);
    at_ += size;
    return Layer::kEtherType;
  }

  Layer any_ip() {
    if (!have(1)) return Layer::kDone;
    found_.ether_type = *here() >> 4 == 6 ? kEtherTypeIpv6 : kEtherTypeIpv4;
    return Layer::kEtherType;
  }

  Layer by_ether_type() {
    found_.network_offset = at_;
    switch (found_.ether_type) {
      case kEtherTypeVlan:
      case kEtherTypeQinQ:
      case kEtherTypeOldQinQ: return vlan_tag();
      case kEtherTypeIpv4: return ipv4();
      case kEtherTypeIpv6: return ipv6();
      case kEtherTypeRoceV1:
        if (have(kGrhSize)) ends_at(at_ + kGrhSize + load16(here() + 4));
        return bth(Encap::kRoceV1, at_ + kGrhSize);
      case kEtherTypePause:
        if (have(4) && (load16(here()) == kLinkPauseOpcode || load16(here()) == kPriorityPauseOpcode)) {
          found_.kind = FrameKind::kPause;
        }
        return Layer::kDone;
      default: return Layer::kDone;
    }
  }

  Layer vlan_tag() {
    if (!have(kVlanTagSize)) return Layer::kDone;
    found_.vlan_tci = load16(here());
    if (found_.vlan_tags < UINT8_MAX) ++found_.vlan_tags;
    return link_header(kVlanTagSize, 2);
  }

  Layer ipv4() {
    if (!have(kIpv4Size) || *here() >> 4 != 4) return Layer::kDone;
    const std::uint32_t header_size = (*here() & 0x0fU) * 4;
    const std::uint16_t fragment = load16(here() + 6);
    found_.ip_protocol = here()[9];
    found_.fragment = (fragment & 0x3fff) != 0;
    if (header_size < kIpv4Size || (fragment & 0x1fff) != 0) return Layer::kDone;
    ip_end_ = at_ + load16(here() + 2);
    at_ += header_size;
    return Layer::kIpProtocol;
  }

  Layer ipv6() {
    if (!have(kIpv6Size) || *here() >> 4 != 6) return Layer::kDone;
    found_.ip_protocol = here()[6];
    ip_end_ = at_ + kIpv6Size + load16(here() + 4);
    at_ += kIpv6Size;
    return Layer::kIpProtocol;
  }

  Layer by_ip_protocol() {
    found_.transport_offset = at_;
    switch (found_.ip_protocol) {
      case kProtocolUdp: return udp();
      case kGre: return gre();
      case kIpv4InIp:
      case kIpv6InIp: return enter(Tunnel::kIpInIp, 0, Link::kRawIp);
      case kHopByHop:
      case kRouting:
      case kFragment:
      case kAuthentication:
      case kDestinationOptions: return found_.ether_type == kEtherTypeIpv6 ? ipv6_extension() : Layer::kDone;
      default: return Layer::kDone;
    }
  }

  Layer ipv6_extension() {
    found_.transport_offset = 0;
    if (!have(8)) return Layer::kDone;
    const std::uint8_t type = found_.ip_protocol;
    found_.ip_protocol = here()[0];
    if (type == kFragment) {
      const std::uint16_t fragment = load16(here() + 2);
      found_.fragment = (fragment & 0xfff9) != 0;
      if (fragment >> 3 != 0) return Layer::kDone;
      at_ += 8;
    } else {
      at_ += type == kAuthentication ? (here()[1] + 2U) * 4 : (here()[1] + 1U) * 8;
    }
    return Layer::kIpProtocol;
  }

  Layer udp() {
    if (!have(4)) return Layer::kDone;
    const std::uint16_t port = load16(here() + 2);
    if (port == kRoceV2Port || port == udp_port_) {
      ends_at(ip_end_);
      // A first fragment is a cut packet, and only its UDP header knows the whole length.
      if (found_.fragment && have(kUdpSize)) found_.end = std::max(found_.end, at_ + load16(here() + 4));
      return bth(Encap::kRoceV2, at_ + kUdpSize);
    }
    constexpr std::uint32_t kVxlanSize = 8;
    constexpr std::uint8_t kVniValid = 0x08;
    if ((port == kVxlanPort || port == kLinuxVxlanPort) && have(kUdpSize + kVxlanSize) &&
        (here()[kUdpSize] & kVniValid) != 0) {
      return enter(Tunnel::kVxlan, kUdpSize + kVxlanSize, Link::kEthernet);
    }
    return Layer::kDone;
  }

  Layer gre() {
    constexpr unsigned kChecksum = 0x8000, kKey = 0x2000, kSequence = 0x1000, kRoutingOrVersion = 0x4007;
    if (!have(4)) return Layer::kDone;
    const unsigned flags = load16(here());
    if ((flags & kRoutingOrVersion) != 0) return Layer::kDone;
    const std::uint32_t size = 4 + 4 * std::popcount(flags & (kChecksum | kKey | kSequence));
    switch (load16(here() + 2)) {
      case kEtherTypeIpv4:
      case kEtherTypeIpv6: return enter(Tunnel::kGre, size, Link::kRawIp);
      case kGreEthernet: return enter(Tunnel::kGre, size, Link::kEthernet);
      // Type I has neither a sequence number nor a header of its own.
      case kGreErspan: return enter(Tunnel::kErspan, (flags & kSequence) != 0 ? size + 8 : size, Link::kEthernet);
      case kGreErspan3: return erspan3(size);
      default: return Layer::kDone;
    }
  }

  Layer erspan3(std::uint32_t gre_size) {
    constexpr std::uint32_t kSize = 12, kSubheaderSize = 8, kFrameTypeIp = 2;
    if (!have(gre_size + kSize)) return Layer::kDone;
    const unsigned last_word = load16(here() + gre_size + 10);
    const Link link = (last_word >> 10 & 0x1f) == kFrameTypeIp ? Link::kRawIp : Link::kEthernet;
    return enter(Tunnel::kErspan, gre_size + kSize + (last_word & 1) * kSubheaderSize, link);
  }

  // Forgets the outer headers, but for where they say that the inner frame ends.
  Layer enter(Tunnel tunnel, std::uint32_t header_size, Link link) {
    ends_at(ip_end_);
    if (!have(header_size)) return Layer::kDone;
    at_ += header_size;
    found_ = {.tunnel = found_.tunnel == Tunnel::kNone ? tunnel : found_.tunnel,
              .link = link,
              .link_offset = at_,
              .readable = found_.readable};
    return link == Link::kRawIp ? Layer::kAnyIp : Layer::kEthernet;
  }

  Layer lrh() {
    if (!have(kLrhSize)) return bth(Encap::kInfiniBand, kLrhSize);
    const unsigned next = data_[1] & 3;
    if (next != kLrhNextBth && next != kLrhNextGrh) return Layer::kDone;
    ends_at(lrh_length(data_));
    return bth(Encap::kInfiniBand, next == kLrhNextGrh ? kLrhSize + kGrhSize : kLrhSize);
  }

  void ends_at(std::uint32_t end) {
    found_.end = end;
    found_.readable = std::min(found_.readable, end);
  }

  Layer bth(Encap encap, std::uint32_t offset) {
    found_.encap = encap;
    found_.bth_offset = offset;
    found_.kind = offset + kBthSize <= found_.readable ? FrameKind::kPacket : FrameKind::kMalformed;
    return Layer::kDone;
  }

  const std::uint8_t* data_;
  std::uint16_t udp_port_;
  std::uint32_t at_ = 0;
  std::uint32_t ip_end_ = 0;
  Envelope found_;
};

}  // namespace

Envelope open_envelope(const Frame& frame, Link link, std::uint16_t udp_port) {
  return EnvelopeWalk(frame, udp_port).run(link);
}

InnerFrame innermost(const Frame& frame, Link link, std::uint16_t udp_port) {
  const Envelope envelope = open_envelope(frame, link, udp_port);
  if (envelope.tunnel == Tunnel::kNone) return {frame, link};
  const std::uint32_t start = envelope.link_offset;
  const std::uint32_t stop = std::max(envelope.readable, start);
  const std::uint32_t end = envelope.kind == FrameKind::kPacket ? envelope.end : std::max(frame.wire_length, stop);
  return {{frame.data + start, frame.time, stop - start, end - start}, envelope.link};
}

}  // namespace rocesniff::wire
