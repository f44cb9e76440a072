#pragma once

#include <optional>
#include <vector>

#include "rocesniff/capture/file/format.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::capture {

struct Decoding {
  Decoding(const wire::DecodeOptions& given, bool leave = false) : options(given), leave_sliced(leave) {}

  wire::DecodeOptions options;  // Its link does not matter.
  bool leave_sliced;            // Ethernet frames that were cut get no packets, since the caller can predict them.
};

// A run of frames and, if the reader was asked for them, their packets.
struct DecodedRun : FrameRun {
  std::vector<wire::Packet> packets;
  bool decoded = false;

  // Each thread needs options of its own, since their link is changed.
  void decode(std::optional<Decoding>& how) {
    decoded = how && !(how->leave_sliced && link == wire::Link::kEthernet && wire::seem_sliced({frames.data(), count}));
    if (!decoded) return;
    if (packets.size() < count) packets.resize(count);
    how->options.link = link;
    wire::decode({frames.data(), count}, how->options, {packets.data(), count});
  }
};

}  // namespace rocesniff::capture
