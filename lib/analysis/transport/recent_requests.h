#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>

#include "rocesniff/analysis/flows/events.h"
#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/opcode.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

// The first packets of the port's latest messages. A fatal NAK gives only a PSN, and this says what was refused.
class RecentRequests {
 public:
  void add(Slot slot, std::uint32_t unacked_psn, const wire::Frame& frame, const wire::Packet& packet) {
    const wire::OpcodeInfo info = wire::opcode_info(packet.opcode);
    // A RETH and an AtomicETH both begin with the address and the key, and stand in the same place.
    const std::uint32_t at = packet.payload_offset - info.header_bytes + info.reth_offset;
    const bool named = (packet.has(wire::Packet::kHasReth) || info.is_atomic()) && at + kTargetSize <= frame.captured;
    add(slot, packet.psn, unacked_psn, packet, named ? frame.data + at : nullptr);
  }
  // `like` has the request's opcode and size. `target` is its RETH or AtomicETH, or null.
  [[gnu::always_inline]] void add(Slot slot, std::uint32_t psn, std::uint32_t unacked_psn, const wire::Packet& like,
                                  const std::uint8_t* target) {
    Entry& entry = ring_[written_++ % kSize];
    entry.slot = slot;
    entry.psn = psn;
    entry.unacked_psn = unacked_psn;
    entry.payload = like.payload_length;
    entry.opcode = like.opcode;
    entry.has_address = target != nullptr;
    if (target != nullptr) std::memcpy(entry.target.data(), target, kTargetSize);
  }

  // The message that `psn` starts or lies in.
  std::optional<RequestFacts> find(Slot slot, std::uint32_t psn) const;

 private:
  // A round trip's worth of one-packet messages on a full port.
  static constexpr std::uint32_t kSize = 1024;
  static constexpr std::uint32_t kTargetSize = 16;

  struct Entry {
    Slot slot = kNoSlot;
    std::uint32_t psn = 0;
    std::uint32_t unacked_psn = 0;
    std::array<std::uint8_t, kTargetSize> target{};
    std::uint16_t payload = 0;
    std::uint8_t opcode = 0;
    bool has_address = false;
  };

  std::uint32_t written_ = 0;
  std::array<Entry, kSize> ring_;
};

}  // namespace rocesniff::analysis
