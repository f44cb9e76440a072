#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "rocesniff/traffic/stream.h"
#include "rocesniff/wire/build.h"

namespace rocesniff::traffic {

// Stamps out RoCEv2 frames of one size that differ in a few header fields, without running a CRC over them.
// A CRC is linear: changing some bits changes it by an amount that depends only on those bits and where they stand.
class FrameTemplate {
 public:
  // In host order. Their bits are zero in the specs that the template is made from.
  struct Fields {
    std::uint16_t udp_source_port;
    std::uint32_t dest_qp;
    std::uint32_t psn_word;  // With the AckReq bit.
    std::uint32_t msn;       // 0 unless the packet has an AETH.
  };

  // The variants have the same opcode and payload, and differ in their routes.
  explicit FrameTemplate(const std::vector<wire::PacketSpec>& variants);

  std::uint32_t length() const { return length_; }

  [[gnu::always_inline]] void stamp(std::size_t variant, const Fields& fields, Slot& slot) const {
    slot.length = length_;
    if (slot.room < least_room_) [[unlikely]]
      return stamp_short(variant, fields, slot);
    std::uint8_t* const out = slot.data;
    const std::uint32_t room = slot.room;
    const std::uint32_t length = length_;
    std::uint8_t* const bth = out + bth_offset_;
    const Variant& chosen = variants_[variant];
    if (length > kHeadSize) {
      copy_body(out, std::min(room, length));
      std::memcpy(out, chosen.head.data(), kHeadSize);
    } else {
      std::memcpy(out, chosen.head.data(), kShortestFrame - wire::kIcrcSize);
    }
    wire::store16(bth - wire::kUdpSize, fields.udp_source_port);
    wire::store24(bth + kQpOffset + 1, fields.dest_qp);
    wire::store32(bth + kPsnOffset, fields.psn_word);
    if (fields.msn != 0) wire::store24(bth + wire::kBthSize + 1, fields.msn);
    const std::uint32_t icrc_offset = length - wire::kIcrcSize;
    if (room <= icrc_offset) return;
    const std::uint32_t icrc = chosen.icrc ^ port_(std::uint32_t{fields.udp_source_port} << 16) ^ qp_(fields.dest_qp) ^
                               psn_(fields.psn_word) ^ (fields.msn != 0 ? msn_(fields.msn) : 0);
    if (room >= length_) return wire::store_native(out + icrc_offset, icrc);
    std::memcpy(out + icrc_offset, &icrc, room - icrc_offset);
  }

 private:
  // In the BTH.
  static constexpr int kQpOffset = 4;
  static constexpr int kPsnOffset = 8;
  static constexpr std::uint32_t kShortestFrame = 62;  // An ACK over IPv4.
  static constexpr std::uint32_t kHeadSize = 64;       // It holds all that differs between routes.

  // What each value of a 32-bit word does to the ICRC.
  class WordEffect {
   public:
    WordEffect(std::vector<std::uint8_t> frame, std::uint32_t ip_offset, std::uint32_t bth_offset, int from_bth);
    std::uint32_t operator()(std::uint32_t word) const {
      return by_byte_[0][word >> 24] ^ by_byte_[1][word >> 16 & 0xff] ^ by_byte_[2][word >> 8 & 0xff] ^
             by_byte_[3][word & 0xff];
    }

   private:
    std::array<std::array<std::uint32_t, 256>, 4> by_byte_{};
  };

  struct Variant {
    std::array<std::uint8_t, kHeadSize> head;
    std::uint32_t icrc;
  };

  void copy_body(std::uint8_t* out, std::uint32_t end) const {
    constexpr std::uint32_t kPiece = 64;
    const std::uint8_t* const frame = frame_.data();
    if (end < kHeadSize + kPiece || end > kHeadSize + 2 * kPiece) {
      std::memcpy(out + kHeadSize, frame + kHeadSize, end - kHeadSize);
      return;
    }
    // A slice, or a small frame: two moves of a known size cost less than a call.
    std::memcpy(out + kHeadSize, frame + kHeadSize, kPiece);
    std::memcpy(out + end - kPiece, frame + end - kPiece, kPiece);
  }
  void stamp_short(std::size_t variant, Fields fields, Slot& slot) const;

  std::vector<std::uint8_t> frame_;
  std::uint32_t length_;
  std::uint32_t ip_offset_;
  std::uint32_t bth_offset_;
  std::uint32_t least_room_;  // For the head and every field.
  std::vector<Variant> variants_;
  WordEffect port_;
  WordEffect qp_;
  WordEffect psn_;
  WordEffect msn_;
};

}  // namespace rocesniff::traffic
