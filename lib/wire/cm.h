#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"
#include "rocesniff/wire/mad.h"

// The connection manager's messages. Nothing here allocates.
namespace rocesniff::wire {

// The values are the attribute IDs.
enum class CmKind : std::uint16_t { kReq = 0x10, kMra, kRej, kRep, kRtu, kDreq, kDrep, kSidrReq, kSidrRep };

inline constexpr std::uint16_t kRejectTimeout = 4;
inline constexpr std::uint16_t kRejectNoListener = 8;
inline constexpr std::uint16_t kRejectStale = 10;
inline constexpr std::uint16_t kRejectByApplication = 28;

// "Local" is the message's sender. A field that its kind lacks, or that was cut off, is zero.
struct CmMessage {
  CmKind kind = CmKind::kReq;
  std::uint64_t transaction_id = 0;
  std::uint32_t local_id = 0;   // SIDR: the request ID.
  std::uint32_t remote_id = 0;  // All but REQ and SIDR.

  std::uint64_t service_id = 0;    // REQ, SIDR.
  std::uint32_t qp = 0;            // REQ, REP, SIDR REP: the sender's. DREQ: the receiver's.
  std::uint32_t starting_psn = 0;  // REQ, REP: the one that the message's receiver will send with.
  std::uint32_t qkey = 0;
  std::uint64_t ca_guid = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t rnr_retry_count = 0;
  bool flow_control = false;
  bool srq = false;

  // REQ. Timeouts are exponents: see ib_timeout().
  std::uint8_t transport = 0;           // 0 RC, 1 UC, 2 RD.
  std::uint8_t extended_transport = 0;  // 1 XRC.
  std::uint8_t remote_cm_timeout = 0;
  std::uint8_t local_cm_timeout = 0;
  std::uint8_t retry_count = 0;
  std::uint8_t max_cm_retries = 0;
  std::uint16_t pkey = 0;
  std::uint8_t mtu_code = 0;
  std::uint16_t local_lid = 0;
  std::uint16_t remote_lid = 0;
  Address local_gid;
  Address remote_gid;
  std::uint32_t flow_label = 0;
  std::uint8_t packet_rate = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
  std::uint8_t service_level = 0;
  std::uint8_t ack_timeout = 0;  // Also REP.

  std::uint8_t answers = 0;          // REJ, MRA: 0 a REQ, 1 a REP.
  std::uint16_t reject_reason = 0;   // REJ.
  std::uint8_t service_timeout = 0;  // MRA.
  std::uint8_t sidr_status = 0;      // SIDR REP: 0 is good.

  // The part of it that this kind has room for, and that was captured. It borrows the datagram's bytes.
  Bytes private_data;
};

// Empty if `mad` is not one of these messages, or is cut before what identifies its connection: the IDs, and the
// service, QP, PSN, MTU or reason if it has them. A 192-byte slice of the frame always holds those.
std::optional<CmMessage> parse_cm(Bytes mad);
MadBytes build_cm(const CmMessage& message);

// 0 for a code that is not 1 to 5.
constexpr std::uint32_t mtu_bytes(unsigned code) { return code >= 1 && code <= 5 ? 128U << code : 0; }
constexpr std::uint8_t mtu_code(std::uint32_t bytes) { return static_cast<std::uint8_t>(std::bit_width(bytes >> 8)); }
constexpr Nanos ib_timeout(unsigned exponent) { return Nanos{4096} << (exponent & 31); }

// "REQ", "SIDR_REP", ...
std::string_view cm_kind_name(CmKind kind);
// "invalid service ID", ...; "unknown reason" for others.
std::string_view reject_reason_name(unsigned reason);
std::string_view sidr_status_name(unsigned status);
// Why an NVMe-oF target refused, such as "invalid queue ID". Empty if the REJ does not say. Only the REQ tells whether
// the service is NVMe-oF.
std::string_view nvme_reject_name(const CmMessage& reject);

}  // namespace rocesniff::wire
