#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

// The times in a pause frame, in quanta of 512 bit times. With 0, the link or the priority may resume.
struct Pause {
  std::optional<std::uint16_t> link;                       // IEEE 802.3x.
  std::array<std::optional<std::uint16_t>, 8> priorities;  // PFC: those that the frame names.
};

// `packet` is of kind kPause.
inline Pause parse_pause(const Frame& frame, const Packet& packet) {
  const Bytes bytes = frame.bytes().subspan(packet.network_offset);
  Pause pause;
  if (load16(bytes.data()) == kLinkPauseOpcode) return {.link = load16(&bytes[2])};
  for (std::size_t priority = 0; priority < 8 && 6 + 2 * priority <= bytes.size(); ++priority) {
    if ((bytes[3] >> priority & 1) != 0) pause.priorities[priority] = load16(&bytes[4 + 2 * priority]);
  }
  return pause;
}

}  // namespace rocesniff::wire
