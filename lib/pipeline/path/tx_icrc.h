#pragma once

#include <cstdint>
#include <span>

#include "rocesniff/wire/packet.h"

namespace rocesniff::pipeline {

// A card may copy a frame that it sends before it has filled in the ICRC. Until one such copy has passed the check, a
// failed one therefore proves nothing and counts as unchecked, unless received frames all fail too.
class TxIcrcScreen {
 public:
  explicit TxIcrcScreen(bool enabled) : settled_(!enabled) {}

  void screen(std::span<wire::Packet> packets) {
    if (settled_) return;
    std::uint64_t tx_bad = 0;
    for (const wire::Packet& packet : packets) {
      if (packet.kind != wire::FrameKind::kPacket) continue;
      const bool good = packet.icrc == wire::Icrc::kGood;
      const bool bad = packet.icrc == wire::Icrc::kBad;
      if (packet.direction == wire::Direction::kTx) {
        settled_ |= good;
        tx_bad += bad;
      } else {
        rx_good_ |= good;
        rx_bad_ |= bad;
      }
    }
    if (settled_ || tx_bad == 0 || (rx_bad_ && !rx_good_)) return;
    excused_ += tx_bad;
    for (wire::Packet& packet : packets) {
      if (packet.kind == wire::FrameKind::kPacket && packet.direction == wire::Direction::kTx) {
        packet.icrc = wire::Icrc::kUnchecked;
      }
    }
  }

  // Whether it has seen enough to screen packets one at a time.
  bool decided() const { return settled_ || rx_good_; }
  bool copies_cannot_be_checked() const { return !settled_ && rx_good_ && excused_ >= kEnoughToSaySo; }

 private:
  static constexpr std::uint64_t kEnoughToSaySo = 8;

  bool settled_;
  bool rx_good_ = false;
  bool rx_bad_ = false;
  std::uint64_t excused_ = 0;
};

}  // namespace rocesniff::pipeline
