#pragma once

#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/field.h"

// The layout of the CM messages, stated once for the parser, the builder and the printer. Offsets follow the MAD
// header.
namespace rocesniff::wire {

std::string_view mtu_name(unsigned code);
std::string_view cm_transport_name(unsigned code);
std::string_view cm_answered_name(unsigned code);

template <typename Message, typename Visit>
void visit_cm_request_fields(Message& m, Visit visit) {
  visit(field::hex("service_id", 8, 64), m.service_id);
  visit(field::hex("ca_guid", 16, 64), m.ca_guid);
  visit(field::hex("qkey", 28, 32), m.qkey);
  visit(field::hex("qp", 32, 24), m.qp);
  visit(field::number("responder_resources", 35, 8), m.responder_resources);
  visit(field::number("initiator_depth", 39, 8), m.initiator_depth);
  visit(field::number("remote_cm_timeout", 43, 5), m.remote_cm_timeout);
  visit(field::coded("transport", cm_transport_name, 43, 2, 5), m.transport);
  visit(field::flag("flow_control", 43, 7), m.flow_control);
  visit(field::number("starting_psn", 44, 24), m.starting_psn);
  visit(field::number("local_cm_timeout", 47, 5), m.local_cm_timeout);
  visit(field::number("retry_count", 47, 3, 5), m.retry_count);
  visit(field::hex("pkey", 48, 16), m.pkey);
  visit(field::coded("mtu", mtu_name, 50, 4), m.mtu_code);
  visit(field::number("rnr_retry_count", 50, 3, 5), m.rnr_retry_count);
  visit(field::number("max_cm_retries", 51, 4), m.max_cm_retries);
  visit(field::flag("srq", 51, 4), m.srq);
  visit(field::number("extended_transport", 51, 3, 5), m.extended_transport);
  visit(field::number("local_lid", 52, 16), m.local_lid);
  visit(field::number("remote_lid", 54, 16), m.remote_lid);
  visit(field::gid("local_gid", 56), m.local_gid);
  visit(field::gid("remote_gid", 72), m.remote_gid);
  visit(field::hex("flow_label", 88, 20), m.flow_label);
  visit(field::number("packet_rate", 91, 6, 2), m.packet_rate);
  visit(field::number("traffic_class", 92, 8), m.traffic_class);
  visit(field::number("hop_limit", 93, 8), m.hop_limit);
  visit(field::number("sl", 94, 4), m.service_level);
  visit(field::number("ack_timeout", 95, 5), m.ack_timeout);
}

template <typename Message, typename Visit>
void visit_cm_reply_fields(Message& m, Visit visit) {
  visit(field::hex("qkey", 8, 32), m.qkey);
  visit(field::hex("qp", 12, 24), m.qp);
  visit(field::number("starting_psn", 20, 24), m.starting_psn);
  visit(field::number("responder_resources", 24, 8), m.responder_resources);
  visit(field::number("initiator_depth", 25, 8), m.initiator_depth);
  visit(field::number("ack_timeout", 26, 5), m.ack_timeout);
  visit(field::flag("flow_control", 26, 7), m.flow_control);
  visit(field::number("rnr_retry_count", 27, 3), m.rnr_retry_count);
  visit(field::flag("srq", 27, 3), m.srq);
  visit(field::hex("ca_guid", 28, 64), m.ca_guid);
}

// Calls visit(field, member) for each field of the message's kind.
template <typename Message, typename Visit>
void visit_cm_fields(Message& m, Visit visit) {
  const bool sidr = m.kind == CmKind::kSidrReq || m.kind == CmKind::kSidrRep;
  visit(field::hex(sidr ? "request_id" : "local_id", 0, 32), m.local_id);
  if (!sidr && m.kind != CmKind::kReq) visit(field::hex("remote_id", 4, 32), m.remote_id);
  switch (m.kind) {
    case CmKind::kReq: visit_cm_request_fields(m, visit); break;
    case CmKind::kRep: visit_cm_reply_fields(m, visit); break;
    case CmKind::kMra:
      visit(field::coded("answers", cm_answered_name, 8, 2), m.answers);
      visit(field::number("service_timeout", 9, 5), m.service_timeout);
      break;
    case CmKind::kRej:
      visit(field::coded("answers", cm_answered_name, 8, 2), m.answers);
      visit(field::coded("reason", reject_reason_name, 10, 16), m.reject_reason);
      break;
    case CmKind::kDreq: visit(field::hex("remote_qp", 8, 24), m.qp); break;
    case CmKind::kSidrReq:
      visit(field::hex("pkey", 4, 16), m.pkey);
      visit(field::hex("service_id", 8, 64), m.service_id);
      break;
    case CmKind::kSidrRep:
      visit(field::coded("status", sidr_status_name, 4, 8), m.sidr_status);
      visit(field::hex("qp", 8, 24), m.qp);
      visit(field::hex("service_id", 12, 64), m.service_id);
      visit(field::hex("qkey", 20, 32), m.qkey);
      break;
    case CmKind::kRtu:
    case CmKind::kDrep: break;
  }
}

}  // namespace rocesniff::wire
