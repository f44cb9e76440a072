#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "rocesniff/store/record.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::store {

// Decides how much of each packet is kept. Nothing that it cuts off can reach a file.
class Cut {
 public:
  explicit Cut(std::optional<std::uint32_t> snaplen)
      : snaplen_(snaplen ? std::min(*snaplen == 0 ? kMostKept : *snaplen, kMostKept) : 0) {}

  std::uint32_t kept(const wire::Frame& frame, const wire::Packet& packet) const {
    if (snaplen_ != 0) return std::min(frame.captured, snaplen_);
    const std::uint32_t public_payload = packet.has(wire::Packet::kMad)   ? kMadSize
                                         : packet.has(wire::Packet::kCnp) ? kCnpReserved
                                                                          : 0;
    // A frame that is longer than its own headers say may hold anything there.
    const std::uint32_t harmless = std::min(packet.payload_offset + public_payload + kLongestTrailer, kMostKept);
    const bool whole = packet.payload_length <= public_payload && frame.captured <= harmless;
    const std::uint32_t headers = packet.payload_offset + (packet.has(wire::Packet::kMad) ? kMadSize : 0);
    return std::min({frame.captured, whole ? harmless : headers, kMostKept});
  }

  // What the record of a packet with a full payload takes, roughly.
  std::size_t usual_record_size() const {
    return snaplen_ == 0 ? 112 : sizeof(RecordHeader) + std::min(snaplen_, 4200U);
  }

 private:
  static constexpr std::uint32_t kMadSize = 256;
  static constexpr std::uint32_t kCnpReserved = 16;
  static constexpr std::uint32_t kLongestTrailer = 24;  // ICRC, VCRC or FCS, padding, and a tap's timestamp.

  std::uint32_t snaplen_;  // 0 for headers only.
};

}  // namespace rocesniff::store
