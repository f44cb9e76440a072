#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/icrc.h"
#include "rocesniff/wire/mad_body.h"
#include "rocesniff/wire/print/describe.h"
#include "rocesniff/wire/service.h"

namespace rocesniff::wire {
namespace {

Hex qp_digits(std::uint32_t qp) { return {qp, 6}; }

void summarise_aeth(const Aeth& aeth, TextBuffer& out) {
  if (is_rnr_nak(aeth.syndrome)) {
    out << " RNR NAK (wait " << format_duration(rnr_wait(aeth.syndrome)) << ')';
  } else if (!is_ack(aeth.syndrome)) {
    out << " NAK (" << nak_name(aeth.syndrome) << ')';
  } else if (const auto credits = ack_credits(aeth.syndrome)) {
    out << " credits " << *credits;
  }
  out << " msn " << aeth.msn;
}

void summarise_extensions(const ParsedHeaders& h, const Packet& packet, TextBuffer& out) {
  if (h.has(header::kRdeth)) out << " ee " << qp_digits(h.ee_context);
  if (h.has(header::kDeth)) out << " src-qp " << qp_digits(h.deth.source_qp);
  if (h.has(header::kXrceth)) out << " srq " << qp_digits(h.xrc_srq);
  if (h.has(header::kReth)) {
    out << " va " << Hex{h.reth.address} << " rkey " << Hex{h.reth.rkey} << " dma-len " << h.reth.length;
  }
  if (h.has(header::kAtomicEth)) {
    out << " va " << Hex{h.atomic.address} << " rkey " << Hex{h.atomic.rkey};
    if (opcode_info(packet.opcode).operation == Operation::kFetchAdd) {
      out << " add " << h.atomic.swap_or_add;
    } else {
      out << " compare " << h.atomic.compare << " swap " << h.atomic.swap_or_add;
    }
  }
  if (packet.has(Packet::kHasAeth)) summarise_aeth(h.aeth, out);
  if (h.has(header::kAtomicAckEth)) out << " original " << h.atomic_original;
  if (h.has(header::kImmediate)) out << " imm " << Hex{h.immediate};
  if (h.has(header::kIeth)) out << " invalidate " << Hex{h.invalidate_rkey};
}

void summarise_marks(const Frame& frame, const Packet& packet, TextBuffer& out) {
  if (packet.has(Packet::kHasVlan)) out << " vlan " << (packet.vlan_tci & 0x0fffU);
  if (packet.encap == Encap::kInfiniBand && !packet.src.is_lid()) {
    out << " lids " << load16(frame.data + 6) << '>' << load16(frame.data + 2);
  }
  if (packet.has(Packet::kAckRequested)) out << " [ack-req]";
  if (packet.has(Packet::kDc)) out << " [DC]";
  if (packet.encap == Encap::kRoceV1) out << " [RoCEv1]";
  if (packet.has(Packet::kCongested)) out << (packet.encap == Encap::kInfiniBand ? " [FECN]" : " [CE]");
  if (packet.has(Packet::kCut)) out << " [cut]";
  if (packet.has(Packet::kTooShort)) out << " [TOO SHORT]";
  if (packet.icrc == Icrc::kBad) out << " [BAD ICRC]";
  if (check_vcrc(frame, packet) == false) out << " [BAD VCRC]";
}

void summarise_service(const CmMessage& message, TextBuffer& out) {
  const Service service = service_of(message);
  if (const auto ends = ip_endpoints(message)) {
    out << ' ' << ends->src << '.' << ends->src_port << " > " << ends->dst << '.' << ends->dst_port;
  } else if (service.port) {
    out << " port " << *service.port;
  } else {
    out << " service " << Hex{message.service_id, 16};
  }
  if (!service.name.empty()) out << " (" << service.name << ')';
}

void summarise_cm(const CmMessage& m, TextBuffer& out) {
  out << "CM " << cm_kind_name(m.kind) << " id " << Hex{m.local_id};
  if (m.remote_id != 0) out << " remote-id " << Hex{m.remote_id};
  if (m.kind == CmKind::kReq || m.kind == CmKind::kSidrReq) summarise_service(m, out);
  if (m.qp != 0) out << (m.kind == CmKind::kDreq ? " remote-qp " : " local-qp ") << qp_digits(m.qp);
  if (m.kind == CmKind::kReq || m.kind == CmKind::kRep) out << " start-psn " << m.starting_psn;
  if (m.kind == CmKind::kReq) out << " mtu " << mtu_bytes(m.mtu_code);
  if (m.kind == CmKind::kRej)
    out << " reason " << m.reject_reason << " (" << reject_reason_name(m.reject_reason) << ')';
  if (m.kind == CmKind::kMra) out << " wait " << format_duration(ib_timeout(m.service_timeout));
  if (m.kind == CmKind::kSidrRep) out << " (" << sidr_status_name(m.sidr_status) << ')';
}

void summarise_fields(std::span<const Field> fields, Bytes bytes, TextBuffer& out) {
  static constexpr std::string_view kTelling[] = {
      "description", "node_type", "node_guid", "lid",  "port_state", "physical_state", "state",    "trap",
      "issuer_lid",  "slid",      "dlid",      "mgid", "name",       "port",           "from_lid", "to_lid"};
  for (const Field& field : fields) {
    if (!field.within(bytes) || std::find(std::begin(kTelling), std::end(kTelling), field.name) == std::end(kTelling))
      continue;
    out << ' ' << field.name << ' ';
    if (field.format == Field::Format::kText) {
      out << '"' << printable(text_of(field, bytes)) << '"';
    } else if (field.format == Field::Format::kGid) {
      out << Address::from_gid(&bytes[field.byte]);
    } else if (const std::uint64_t value = field.read(bytes); field.format == Field::Format::kHex) {
      out << Hex{value, field.bits / 4};
    } else if (field.meaning != nullptr && !field.meaning(static_cast<unsigned>(value)).empty()) {
      out << field.meaning(static_cast<unsigned>(value));
    } else {
      out << value;
    }
  }
}

void summarise_attribute(const MadHeader& header, Bytes mad, TextBuffer& out) {
  const AttributeLayout* layout = attribute_layout(header);
  const bool from_sa = header.mgmt_class == mad_class::kAdministration;
  // A query holds only the fields that it asks by.
  if (layout == nullptr || (from_sa && (header.method == mad_method::kGet || header.method == mad_method::kGetTable)))
    return;
  const Bytes bytes = attribute_bytes(header, mad);
  summarise_fields(layout->fields, bytes, out);
  if (const auto ip = from_sa && header.attr_id == kAttrServiceRecord ? ats_address(bytes) : std::nullopt) {
    out << " address " << *ip;
  }
}

}  // namespace

void summarise_mad(Bytes mad, TextBuffer& out) {
  if (const auto message = parse_cm(mad)) return summarise_cm(*message, out);
  const auto header = parse_mad_header(mad);
  if (!header) {
    out << "MAD";
    return;
  }
  out << mad_name(*header) << " tid " << Hex{header->transaction_id};
  if (header->attr_modifier != 0) out << " modifier " << Hex{header->attr_modifier};
  if (header->mgmt_class == mad_class::kSubnetDirected && mad.size() >= kMadSize) {
    out << " path 0";
    for (const std::uint8_t port : initial_path(mad)) out << ',' << port;
  }
  if (header->error() != 0) out << " status " << Hex{header->error(), 4};
  if (const std::string_view error = mad_error_name(*header); !error.empty()) out << " (" << error << ')';
  summarise_attribute(*header, mad, out);
}

void summarise_packet(const Frame& frame, const Packet& packet, TextBuffer& out) {
  out << opcode_name(packet.opcode) << " qp " << qp_digits(packet.dest_qp) << " psn " << packet.psn;
  const OpcodeInfo& info = opcode_info(packet.opcode);
  if (packet.has(Packet::kMad)) {
    summarise_mad(payload_bytes(frame, packet), out << ' ');
  } else {
    if (info.header_bytes != 0)
      summarise_extensions(parse_headers(transport_bytes(frame, packet)).value(), packet, out);
    if (info.has(header::kPayload) || packet.payload_length != 0) out << " len " << packet.payload_length;
  }
  summarise_marks(frame, packet, out);
}

}  // namespace rocesniff::wire
