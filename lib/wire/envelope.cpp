#include "rocesniff/wire/envelope.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <algorithm>
#include <utility>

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
  static constexpr std::uint16_t kEtherTypeMpls = 0x8847;
  static constexpr std::uint16_t kEtherTypePbb = 0x88e7;            // 802.1ah.
  static constexpr std::uint16_t kEtherTypeCiscoMetadata = 0x8909;  // A TrustSec group tag.
  static constexpr std::uint16_t kEtherTypeVnTag = 0x8926;
  static constexpr std::uint16_t kEtherTypePortExtender = 0x893f;  // 802.1BR.
  static constexpr std::uint16_t kEtherTypeArista = 0xd28b;
  static constexpr std::uint16_t kGreEthernet = 0x6558;
  static constexpr std::uint16_t kGreErspan = 0x88be;  // Types I and II.
  static constexpr std::uint16_t kGreErspan3 = 0x22eb;
  static constexpr std::uint16_t kGreSpectrumMirror = 0x8949;  // SONiC's Everflow on NVIDIA switches.
  static constexpr std::uint16_t kGreInUdpPort = 4754;
  static constexpr std::uint16_t kVxlanPort = 4789;
  static constexpr std::uint16_t kVxlanGpePort = 4790;
  static constexpr std::uint16_t kGenevePort = 6081;
  static constexpr std::uint16_t kMplsInUdpPort = 6635;
  static constexpr std::uint16_t kLinuxVxlanPort = 8472;
  static constexpr std::uint16_t kTzspPort = 37008;
  enum Protocol : std::uint8_t {
    kHopByHop = 0,
    kIcmp = 1,
    kIpv4InIp = 4,
    kIpv6InIp = 41,
    kRouting = 43,
    kFragment = 44,
    kGre = 47,
    kAuthentication = 51,
    kIcmpV6 = 58,
    kDestinationOptions = 60,
    kEthernetInIp = 143,  // SRv6.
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
      case kEtherTypeVnTag: return switch_tag(4);
      case kEtherTypeCiscoMetadata:
      case kEtherTypePortExtender: return switch_tag(6);
      case kEtherTypeArista: return arista_timestamp();
      case kEtherTypePbb: return enter(Tunnel::kPbb, 4, Link::kEthernet);
      case kEtherTypeMpls: return mpls(0);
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
    found_.outer_vlan_tci = found_.vlan_tci;
    found_.vlan_tci = load16(here());
    if (found_.vlan_tags < UINT8_MAX) ++found_.vlan_tags;
    return link_header(kVlanTagSize, 2);
  }

  // `size` bytes, then the real EtherType.
  Layer switch_tag(std::uint32_t size) {
    found_.switch_tag = true;
    return link_header(size + 2, size);
  }

  // A subtype, a version whose third nibble gives the timestamp's size, and the timestamp.
  Layer arista_timestamp() {
    constexpr unsigned kTimestampSubtype = 1, k64Bits = 1, k48Bits = 2;
    if (!have(4) || load16(here()) != kTimestampSubtype) return Layer::kDone;
    const unsigned format = here()[3] >> 4;
    if (format != k64Bits && format != k48Bits) return Layer::kDone;
    return switch_tag(format == k64Bits ? 12 : 10);
  }

  // MPLS does not say what it carries. The first nibble is IP's version, or 0 in a pseudowire's control word.
  Layer mpls(std::uint32_t size) {
    do {
      size += 4;
      if (!have(size + 1)) return Layer::kDone;
    } while ((here()[size - 2] & 1) == 0);
    if (here()[size] >> 4 == 0) return enter(Tunnel::kMpls, size + 4, Link::kEthernet);
    return enter(Tunnel::kMpls, size, Link::kRawIp);
  }

  Layer ipv4() {
    if (!have(kIpv4Size) || *here() >> 4 != 4) return Layer::kDone;
    const std::uint32_t header_size = (*here() & 0x0fU) * 4;
    const std::uint16_t fragment = load16(here() + 6);
    found_.ip_protocol = here()[9];
    found_.fragment = (fragment & 0x3fff) != 0;
    if (header_size < kIpv4Size || (fragment & 0x1fff) != 0) return Layer::kDone;
    ip_end_ = at_ + load16(here() + 2);
    ip_ce_ = (here()[1] & 3) == 3;
    at_ += header_size;
    return Layer::kIpProtocol;
  }

  Layer ipv6() {
    if (!have(kIpv6Size) || *here() >> 4 != 6) return Layer::kDone;
    found_.ip_protocol = here()[6];
    ip_end_ = at_ + kIpv6Size + load16(here() + 4);
    ip_ce_ = (here()[1] >> 4 & 3) == 3;
    at_ += kIpv6Size;
    return Layer::kIpProtocol;
  }

  Layer by_ip_protocol() {
    found_.transport_offset = at_;
    switch (found_.ip_protocol) {
      case kProtocolUdp: return udp();
      case kGre: return gre(0);
      case kIcmp:
      case kIcmpV6: return icmp();
      case kEthernetInIp: return enter(Tunnel::kIpInIp, 0, Link::kEthernet);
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
    switch (port) {
      case kVxlanPort:
      case kLinuxVxlanPort:
      case kVxlanGpePort: return vxlan(port == kVxlanGpePort);
      case kGenevePort: return geneve();
      case kGreInUdpPort: return gre(kUdpSize);
      case kMplsInUdpPort: return mpls(kUdpSize);
      case kTzspPort: return tzsp();
      default: return Layer::kDone;
    }
  }

  Layer icmp() {
    ends_at(ip_end_);
    if (!have(kIcmpSize)) return Layer::kDone;
    const std::uint8_t type = *here();
    found_.icmp_error = found_.ether_type == kEtherTypeIpv4
                            ? found_.ip_protocol == kIcmp && (type == ICMP_DEST_UNREACH || type == ICMP_TIME_EXCEEDED ||
                                                              type == ICMP_PARAMETERPROB)
                            : found_.ip_protocol == kIcmpV6 && type >= ICMP6_DST_UNREACH && type <= ICMP6_PARAM_PROB;
    return Layer::kDone;
  }

  Layer vxlan(bool gpe) {
    constexpr std::uint32_t kSize = kUdpSize + 8;
    constexpr unsigned kVniValid = 0x08, kHasNextProtocol = 0x04, kNextIpv4 = 1, kNextIpv6 = 2, kNextEthernet = 3;
    if (!have(kSize) || (here()[kUdpSize] & kVniValid) == 0) return Layer::kDone;
    const std::uint8_t* header = here() + kUdpSize;
    const unsigned next = gpe && (header[0] & kHasNextProtocol) != 0 ? header[3] : kNextEthernet;
    if (next != kNextIpv4 && next != kNextIpv6 && next != kNextEthernet) return Layer::kDone;
    found_.vni = load24(header + 4);
    return enter(Tunnel::kVxlan, kSize, next == kNextEthernet ? Link::kEthernet : Link::kRawIp);
  }

  Layer geneve() {
    constexpr std::uint32_t kSize = kUdpSize + 8;  // Without options.
    if (!have(kSize) || here()[kUdpSize] >> 6 != 0) return Layer::kDone;
    const std::uint8_t* header = here() + kUdpSize;
    const std::uint16_t next = load16(header + 2);
    if (next != kGreEthernet && next != kEtherTypeIpv4 && next != kEtherTypeIpv6) return Layer::kDone;
    found_.vni = load24(header + 4);
    return enter(Tunnel::kGeneve, kSize + 4 * header[0], next == kGreEthernet ? Link::kEthernet : Link::kRawIp);
  }

  // A version, a type, an encapsulation, then tags up to the end tag.
  Layer tzsp() {
    constexpr unsigned kVersion = 1, kEthernet = 1, kPaddingTag = 0, kEndTag = 1;
    std::uint32_t size = kUdpSize + 4;
    if (!have(size) || here()[kUdpSize] != kVersion || load16(here() + kUdpSize + 2) != kEthernet) return Layer::kDone;
    while (have(size + 2) && here()[size] != kEndTag) size += here()[size] == kPaddingTag ? 1 : 2 + here()[size + 1];
    return enter(Tunnel::kTzsp, size + 1, Link::kEthernet);
  }

  Layer gre(std::uint32_t start) {
    constexpr unsigned kChecksum = 0x8000, kKey = 0x2000, kSequence = 0x1000, kRoutingOrVersion = 0x4007;
    constexpr std::uint32_t kSpectrumMirrorSize = 22;
    if (!have(start + 4)) return Layer::kDone;
    const unsigned flags = load16(here() + start);
    if ((flags & kRoutingOrVersion) != 0) return Layer::kDone;
    const std::uint32_t size = start + 4 + 4 * std::popcount(flags & (kChecksum | kKey | kSequence));
    switch (load16(here() + start + 2)) {
      case kEtherTypeIpv4:
      case kEtherTypeIpv6: return enter(Tunnel::kGre, size, Link::kRawIp);
      case kGreEthernet: return enter(Tunnel::kGre, size, Link::kEthernet);
      case kEtherTypeMpls: return mpls(size);
      // Type I has neither a sequence number nor a header of its own.
      case kGreErspan: return enter(Tunnel::kErspan, (flags & kSequence) != 0 ? size + 8 : size, Link::kEthernet);
      case kGreErspan3: return erspan3(size);
      case kGreSpectrumMirror: return enter(Tunnel::kGreMirror, size + kSpectrumMirrorSize, Link::kEthernet);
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

  // Forgets the outer headers, but for where they say that the inner frame ends, and an overlay's CE and VNI.
  Layer enter(Tunnel tunnel, std::uint32_t header_size, Link link) {
    ends_at(ip_end_);
    if (!have(header_size)) return Layer::kDone;
    at_ += header_size;
    const bool mirror = tunnel == Tunnel::kErspan || tunnel == Tunnel::kGreMirror || tunnel == Tunnel::kTzsp;
    const bool ce = std::exchange(ip_ce_, false) || found_.outer_ce;
    found_ = {.tunnel = found_.tunnel == Tunnel::kNone ? tunnel : found_.tunnel,
              .outer_ce = ce && !mirror,
              .vni = mirror ? std::nullopt : found_.vni,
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
  std::uint32_t ip_end_ = UINT32_MAX;
  bool ip_ce_ = false;
  Envelope found_;
};

}  // namespace

Envelope open_envelope(const Frame& frame, Link link, std::uint16_t udp_port) {
  return EnvelopeWalk(frame, udp_port).run(link);
}

InnerFrame innermost(const Frame& frame, Link link, std::uint16_t udp_port) {
  const Envelope envelope = open_envelope(frame, link, udp_port);
  const bool bare =
      envelope.switch_tag && (envelope.ether_type == kEtherTypeIpv4 || envelope.ether_type == kEtherTypeIpv6);
  if (envelope.tunnel == Tunnel::kNone && !bare) return {frame, link};
  const std::uint32_t start = bare ? envelope.network_offset : envelope.link_offset;
  const std::uint32_t stop = std::max(envelope.readable, start);
  const std::uint32_t end = envelope.kind == FrameKind::kPacket ? envelope.end : std::max(frame.wire_length, stop);
  return {{frame.data + start, frame.time, stop - start, end - start}, bare ? Link::kRawIp : envelope.link};
}

}  // namespace rocesniff::wire
