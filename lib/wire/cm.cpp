#include "rocesniff/wire/cm.h"

#include <algorithm>
#include <type_traits>

#include "rocesniff/wire/cm_fields.h"

namespace rocesniff::wire {
namespace {

struct CmExtent {
  std::size_t essential;  // The bytes that identify the connection.
  std::size_t private_data;
};

CmExtent extent_of(CmKind kind) {
  switch (kind) {
    case CmKind::kReq: return {51, 140};
    case CmKind::kMra: return {10, 10};
    case CmKind::kRej: return {12, 84};
    case CmKind::kRep: return {23, 36};
    case CmKind::kDreq: return {11, 12};
    case CmKind::kSidrReq: return {16, 16};
    case CmKind::kSidrRep: return {20, 96};
    case CmKind::kRtu:
    case CmKind::kDrep: break;
  }
  return {8, 8};
}

constexpr CodeName kRejectReasons[] = {
    {1, "no QP available"},
    {2, "no EE context available"},
    {3, "no resources"},
    {4, "timeout"},
    {5, "unsupported request"},
    {6, "invalid communication ID"},
    {7, "invalid communication instance"},
    {8, "invalid service ID"},
    {9, "invalid transport type"},
    {10, "stale connection"},
    {11, "no such RD channel"},
    {12, "invalid GID"},
    {13, "invalid LID"},
    {14, "invalid SL"},
    {15, "invalid traffic class"},
    {16, "invalid hop limit"},
    {17, "invalid packet rate"},
    {18, "invalid alternate GID"},
    {19, "invalid alternate LID"},
    {20, "invalid alternate SL"},
    {21, "invalid alternate traffic class"},
    {22, "invalid alternate hop limit"},
    {23, "invalid alternate packet rate"},
    {24, "port and CM redirect"},
    {25, "port redirect"},
    {26, "invalid path MTU"},
    {27, "too few responder resources"},
    {28, "consumer reject"},
    {29, "invalid RNR retry count"},
    {30, "duplicate communication ID"},
    {31, "unsupported class version"},
    {32, "invalid flow label"},
    {33, "invalid alternate flow label"},
    {35, "unsupported vendor option"},
};

constexpr CodeName kSidrStatuses[] = {{0, "success"},  {1, "unsupported service ID"},
                                      {2, "rejected"}, {3, "no QP available"},
                                      {4, "redirect"}, {5, "unsupported version"}};

constexpr CodeName kNvmeRejections[] = {
    {1, "invalid private data length"},
    {2, "invalid record format"},
    {3, "invalid queue ID"},
    {4, "invalid host send queue size"},
    {5, "invalid host receive queue size"},
    {6, "no resources"},
    {7, "invalid IRD"},
    {8, "invalid ORD"},
    {9, "invalid controller ID"},
};

}  // namespace

std::optional<CmMessage> parse_cm(Bytes mad) {
  const auto header = parse_mad_header(mad);
  if (!header || header->mgmt_class != mad_class::kCm) return std::nullopt;
  CmMessage message{.kind = static_cast<CmKind>(header->attr_id), .transaction_id = header->transaction_id};
  if (message.kind < CmKind::kReq || message.kind > CmKind::kSidrRep) return std::nullopt;

  const Bytes body = mad.first(std::min(mad.size(), kMadSize)).subspan(kMadHeaderSize);
  const CmExtent extent = extent_of(message.kind);
  if (body.size() < extent.essential) return std::nullopt;
  visit_cm_fields(message, [body]<typename Member>(const Field& field, Member& member) {
    if (!field.within(body)) return;
    if constexpr (std::is_same_v<Member, Address>) {
      member = Address::from_gid(&body[field.byte]);
    } else {
      member = static_cast<Member>(field.read(body));
    }
  });
  message.private_data = body.subspan(std::min(extent.private_data, body.size()));
  return message;
}

MadBytes build_cm(const CmMessage& message) {
  MadBytes mad = build_mad({.mgmt_class = mad_class::kCm,
                            .class_version = 2,
                            .method = mad_method::kSend,
                            .transaction_id = message.transaction_id,
                            .attr_id = static_cast<std::uint16_t>(message.kind)});
  const MutableBytes body = MutableBytes(mad).subspan(kMadHeaderSize);
  visit_cm_fields(message, [body]<typename Member>(const Field& field, const Member& member) {
    if constexpr (std::is_same_v<Member, Address>) {
      store_native(&body[field.byte], member.bytes);
    } else {
      field.write(body, member);
    }
  });
  const MutableBytes room = body.subspan(extent_of(message.kind).private_data);
  std::copy_n(message.private_data.begin(), std::min(room.size(), message.private_data.size()), room.begin());
  return mad;
}

std::string_view cm_kind_name(CmKind kind) {
  return mad_attribute_name(mad_class::kCm, static_cast<std::uint16_t>(kind));
}

std::string_view reject_reason_name(unsigned reason) { return name_of(kRejectReasons, reason, "unknown reason"); }

std::string_view sidr_status_name(unsigned status) { return name_of(kSidrStatuses, status, "unknown status"); }

std::string_view nvme_reject_name(const CmMessage& reject) {
  // A record format of 0, then the status; both little-endian.
  const Bytes data = reject.private_data;
  if (reject.reject_reason != kRejectByApplication || data.size() < 4 || load16(data.data()) != 0) return {};
  return name_of(kNvmeRejections, load_native<std::uint16_t>(&data[2]));
}

std::string_view mtu_name(unsigned code) {
  static constexpr CodeName kNames[] = {{1, "256"}, {2, "512"}, {3, "1024"}, {4, "2048"}, {5, "4096"}};
  return name_of(kNames, code);
}

std::string_view cm_transport_name(unsigned code) {
  return code <= 2 ? transport_name(static_cast<Transport>(code)) : std::string_view();
}

std::string_view cm_answered_name(unsigned code) {
  static constexpr CodeName kNames[] = {{0, "REQ"}, {1, "REP"}, {2, "other"}};
  return name_of(kNames, code);
}

}  // namespace rocesniff::wire
