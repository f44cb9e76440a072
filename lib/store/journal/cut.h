#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/store/record.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::store {

// Decides what is kept of each packet. Nothing that it leaves out can reach a file.
class Cut {
 public:
  // Room for a management datagram behind any headers.
  using Scratch = std::array<std::uint8_t, 1024>;

  explicit Cut(std::optional<std::uint32_t> snaplen)
      : snaplen_(snaplen ? std::min(*snaplen == 0 ? kMostKept : *snaplen, kMostKept) : 0) {}

  // The result borrows the frame's bytes, or `scratch`.
  Bytes kept(const wire::Frame& frame, const wire::Packet& packet, Scratch& scratch) const {
    if (snaplen_ != 0) return {frame.data, std::min(frame.captured, snaplen_)};
    if (packet.has(wire::Packet::kMad)) [[unlikely]]
      return without_private_data(frame, packet, scratch);
    const std::uint32_t public_payload = packet.has(wire::Packet::kCnp) ? kCnpReserved : 0;
    // A frame that is longer than its own headers say may hold anything there.
    const std::uint32_t harmless = std::min(packet.payload_offset + public_payload + kLongestTrailer, kMostKept);
    const bool whole = packet.payload_length <= public_payload && frame.captured <= harmless;
    return {frame.data, std::min({frame.captured, whole ? harmless : packet.payload_offset, kMostKept})};
  }

  // The same for a packet that may be undecoded.
  Bytes kept(const wire::Frame& frame, const wire::Packet& packet, const analysis::Tag& tag, Scratch& scratch) const {
    return tag.undecoded ? Bytes(frame.data, kept_of_data(frame, tag)) : kept(frame, packet, scratch);
  }
  std::uint32_t kept_of_data(const wire::Frame& frame, const analysis::Tag& tag) const {
    return snaplen_ != 0 ? std::min(frame.captured, snaplen_) : tag.payload_offset;
  }

  // What the record of a packet with a full payload takes, roughly.
  std::size_t usual_record_size() const {
    return snaplen_ == 0 ? 112 : sizeof(RecordHeader) + std::min(snaplen_, 4200U);
  }

 private:
  static constexpr std::uint32_t kCnpReserved = 16;
  static constexpr std::uint32_t kLongestTrailer = 24;  // ICRC, VCRC or FCS, padding, and a tap's timestamp.

  static Bytes without_private_data(const wire::Frame& frame, const wire::Packet& packet, Scratch& scratch);

  std::uint32_t snaplen_;  // 0 for headers only.
};

}  // namespace rocesniff::store
