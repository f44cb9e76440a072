#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "rocesniff/base/time.h"

// What an AETH's syndrome byte says.
namespace rocesniff::wire {

enum class AckKind : std::uint8_t { kAck, kRnrNak, kReserved, kNak };

inline constexpr std::uint8_t kAckNoCredits = 0x1f;  // A plain ACK that gives no credit count.
inline constexpr std::uint8_t kRnrNak = 0x20;        // Plus the wait's code.
inline constexpr std::uint8_t kNakSequence = 0x60;
inline constexpr std::uint8_t kNakInvalidRequest = 0x61;
inline constexpr std::uint8_t kNakRemoteAccess = 0x62;
inline constexpr std::uint8_t kNakRemoteOperation = 0x63;
inline constexpr std::uint8_t kNakInvalidRdRequest = 0x64;

constexpr AckKind ack_kind(std::uint8_t syndrome) { return static_cast<AckKind>(syndrome >> 5 & 3); }
constexpr bool is_ack(std::uint8_t syndrome) { return ack_kind(syndrome) == AckKind::kAck; }
constexpr bool is_rnr_nak(std::uint8_t syndrome) { return ack_kind(syndrome) == AckKind::kRnrNak; }
constexpr bool is_sequence_nak(std::uint8_t syndrome) { return (syndrome & 0x7f) == kNakSequence; }
// The requester's QP goes to the error state.
constexpr bool is_fatal_nak(std::uint8_t syndrome) {
  return ack_kind(syndrome) == AckKind::kNak && !is_sequence_nak(syndrome);
}

namespace detail {
// Credits and RNR waits share one scale: 0, 1, 2, 3, 4, 6, 8, 12, 16, 24, ...
constexpr std::uint32_t aeth_scale(unsigned code) { return code < 2 ? code : (2 + code % 2) << (code / 2 - 1); }
}  // namespace detail

// The receives that an ACK says are posted, if it gives a count.
constexpr std::optional<std::uint32_t> ack_credits(std::uint8_t syndrome) {
  if ((syndrome & 0x1f) == kAckNoCredits) return std::nullopt;
  return detail::aeth_scale(syndrome & 0x1f);
}

// How long an RNR NAK tells the requester to wait. Code 0 is the longest.
constexpr Nanos rnr_wait(std::uint8_t syndrome) {
  const unsigned code = syndrome & 0x1f;
  return detail::aeth_scale(code == 0 ? 32 : code) * (10 * kMicrosecond);
}

// "ack", "rnr_nak", "reserved", "nak".
constexpr std::string_view ack_kind_name(AckKind kind) {
  constexpr std::string_view kNames[] = {"ack", "rnr_nak", "reserved", "nak"};
  return kNames[static_cast<std::size_t>(kind)];
}

constexpr std::string_view nak_name(std::uint8_t syndrome) {
  switch (syndrome & 0x7f) {
    case kNakSequence: return "PSN sequence error";
    case kNakInvalidRequest: return "invalid request";
    case kNakRemoteAccess: return "remote access error";
    case kNakRemoteOperation: return "remote operation error";
    case kNakInvalidRdRequest: return "invalid RD request";
    default: return is_rnr_nak(syndrome) ? "receiver not ready" : "reserved code";
  }
}

}  // namespace rocesniff::wire
