#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/headers.h"
#include "rocesniff/wire/icrc.h"
#include "rocesniff/wire/print/describe.h"

namespace rocesniff::wire {
namespace {

void describe_link(const Frame& frame, const Envelope& at, FieldWriter& out) {
  if (at.link == Link::kEthernet) {
    out.group("eth", [&] {
      out.hex_bytes("src", frame.bytes().subspan(at.link_offset + sizeof(Mac), sizeof(Mac)), /*with_colons=*/true);
      out.hex_bytes("dst", frame.bytes().subspan(at.link_offset, sizeof(Mac)), /*with_colons=*/true);
    });
  }
  if (at.vlan_tags == 0) return;
  out.group("vlan", [&] {
    out.number("id", at.vlan_tci & 0x0fff);
    out.number("priority", at.vlan_tci >> 13);
    out.flag("drop_eligible", (at.vlan_tci & 0x1000) != 0);
    if (at.vlan_tags > 1) out.number("outer_id", at.outer_vlan_tci & 0x0fff);
  });
}

void describe_traffic_class(const Packet& packet, FieldWriter& out) {
  out.number("dscp", packet.dscp());
  out.coded("ecn", static_cast<unsigned>(packet.ecn()), ecn_name(packet.ecn()));
}

void describe_ip_and_udp(const std::uint8_t* ip, const std::uint8_t* udp, const Packet& packet, FieldWriter& out) {
  out.group("ip", [&] {
    out.number("version", ip[0] >> 4);
    describe_traffic_class(packet, out);
    if (ip[0] >> 4 == 4) {
      out.number("length", load16(ip + 2));
      out.number("id", packet.ip_id);
      out.flag("dont_fragment", (ip[6] & 0x40) != 0);
      out.number("ttl", ip[8]);
    } else {
      out.hex("flow_label", load32(ip) & 0xfffff, 20);
      out.number("payload_length", load16(ip + 4));
      out.number("hop_limit", ip[7]);
    }
  });
  out.group("udp", [&] {
    out.number("src_port", load16(udp));
    out.number("dst_port", load16(udp + 2));
    out.number("length", load16(udp + 4));
    out.hex("checksum", load16(udp + 6), 16);
  });
}

constexpr Field kLrhFields[] = {field::number("vl", 0, 4),    field::number("version", 0, 4, 4),
                                field::number("sl", 1, 4),    field::number("next_header", 1, 2, 6),
                                field::number("dlid", 2, 16), field::number("words", 4, 11, 5),
                                field::number("slid", 6, 16)};
constexpr Field kGrhFields[] = {field::number("version", 0, 4),
                                field::number("traffic_class", 0, 8, 4),
                                field::hex("flow_label", 1, 20, 4),
                                field::number("payload_length", 4, 16),
                                field::number("next_header", 6, 8),
                                field::number("hop_limit", 7, 8),
                                field::gid("sgid", 8),
                                field::gid("dgid", 24)};

void describe_network(const Frame& frame, const Packet& packet, FieldWriter& out) {
  const Bytes network = frame.bytes().subspan(packet.network_offset, packet.bth_offset - packet.network_offset);
  if (packet.encap == Encap::kRoceV2)
    return describe_ip_and_udp(network.data(), network.last(kUdpSize).data(), packet, out);
  if (packet.encap == Encap::kInfiniBand) out.group("lrh", [&] { out.fields(kLrhFields, network); });
  if (network.size() >= kGrhSize) out.group("grh", [&] { out.fields(kGrhFields, network.last(kGrhSize)); });
}

void describe_bth(const Bth& bth, FieldWriter& out) {
  out.flag("solicited", bth.solicited);
  out.flag("migrated", bth.migrated);
  out.number("pad_count", bth.pad_count);
  out.number("version", bth.version);
  out.hex("pkey", bth.pkey, 16);
  out.flag("fecn", bth.fecn);
  out.flag("becn", bth.becn);
  out.number("reserved6", bth.reserved6);
  out.flag("ack_request", bth.ack_request);
  out.number("reserved7", bth.reserved7);
}

void describe_aeth(const Aeth& aeth, bool dc, FieldWriter& out) {
  out.hex("syndrome", aeth.syndrome, 8);
  out.number("msn", aeth.msn);
  if (dc) return;  // Its syndromes mean other things.
  const AckKind kind = ack_kind(aeth.syndrome);
  out.word("kind", ack_kind_name(kind));
  if (const auto credits = ack_credits(aeth.syndrome); credits && kind == AckKind::kAck)
    out.number("credits", *credits);
  if (kind == AckKind::kRnrNak) out.number("rnr_wait_us", rnr_wait(aeth.syndrome) / kMicrosecond);
  if (kind == AckKind::kNak) out.coded("nak", aeth.syndrome & 0x1f, nak_name(aeth.syndrome));
}

void describe_extensions(const ParsedHeaders& h, bool dc, FieldWriter& out) {
  const auto group = [&](header::Bit which, std::string_view name, auto body) {
    if (h.has(which)) out.group(name, body);
  };
  group(header::kRdeth, "rdeth", [&] { out.hex("ee_context", h.ee_context, 24); });
  group(header::kDeth, "deth", [&] {
    out.hex("qkey", h.deth.qkey, 32);
    out.hex("src_qp", h.deth.source_qp, 24);
  });
  group(header::kXrceth, "xrceth", [&] { out.hex("srq", h.xrc_srq, 24); });
  group(header::kFeth, "feth", [&] {
    static constexpr CodeName kSelectivities[] = {{0, "range"}, {1, "region"}};
    static constexpr CodeName kPlacements[] = {{1, "global"}, {2, "persistent"}, {3, "global and persistent"}};
    out.coded("selectivity", h.feth.selectivity, name_of(kSelectivities, h.feth.selectivity));
    out.coded("placement", h.feth.placement, name_of(kPlacements, h.feth.placement));
  });
  group(header::kReth, "reth", [&] {
    out.hex("address", h.reth.address, 64);
    out.hex("rkey", h.reth.rkey, 32);
    out.number("length", h.reth.length);
  });
  group(header::kAtomicEth, "atomic", [&] {
    out.hex("address", h.atomic.address, 64);
    out.hex("rkey", h.atomic.rkey, 32);
    out.hex("swap_or_add", h.atomic.swap_or_add, 64);
    out.hex("compare", h.atomic.compare, 64);
  });
  group(header::kAeth, "aeth", [&] { describe_aeth(h.aeth, dc, out); });
  group(header::kAtomicAckEth, "atomic_ack", [&] { out.hex("original", h.atomic_original, 64); });
  group(header::kImmediate, "immediate", [&] { out.hex("data", h.immediate, 32); });
  group(header::kIeth, "ieth", [&] { out.hex("rkey", h.invalidate_rkey, 32); });
  group(header::kCnpReserved, "cnp", [&] { out.hex_bytes("reserved", h.cnp_reserved); });
}

// Values are shown in the order of their bytes on the wire, as Wireshark shows them.
void describe_checksums(const Frame& frame, const Envelope& at, const Packet& packet, FieldWriter& out) {
  if (packet.icrc == Icrc::kUnchecked) return;
  const std::uint8_t* icrc = frame.data + at.end - kIcrcSize;
  out.group("crc", [&] {
    out.hex("icrc", load32(icrc), 32);
    if (packet.icrc == Icrc::kBad) {
      const Bytes covered(frame.data + at.network_offset, icrc);
      out.hex("icrc_expected", __builtin_bswap32(compute_icrc(at.encap, covered, at.bth_offset - at.network_offset)),
              32);
    }
    if (const auto good = check_vcrc(frame, packet)) {
      out.hex("vcrc", load16(icrc + kIcrcSize), 16);
      out.flag("vcrc_good", *good);
    }
  });
}

}  // namespace

void describe_headers(const Frame& frame, const Envelope& envelope, const Packet& packet, FieldWriter& out) {
  describe_link(frame, envelope, out);
  describe_network(frame, packet, out);
  const Bytes transport = transport_bytes(frame, packet);
  const ParsedHeaders headers = parse_headers(transport).value();
  out.group("bth", [&] { describe_bth(headers.bth, out); });
  if (packet.has(Packet::kDc) && transport.size() >= kBthSize + kDcHeaderSize) {
    out.group("dc", [&] { out.hex_bytes("header", transport.subspan(kBthSize, kDcHeaderSize)); });
  }
  describe_extensions(headers, packet.has(Packet::kDc), out);
  if (packet.has(Packet::kMad)) describe_mad(payload_bytes(frame, packet), out);
  describe_checksums(frame, envelope, packet, out);
}

}  // namespace rocesniff::wire
