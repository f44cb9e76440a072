#pragma once

#include <optional>
#include <vector>

#include "rocesniff/capture/file/format.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::capture {

// A run of frames and, if the reader was asked for them, their packets.
struct DecodedRun : FrameRun {
  std::vector<wire::Packet> packets;

  // Each thread needs options of its own, since their link is changed.
  void decode(std::optional<wire::DecodeOptions>& options) {
    if (!options) return;
    if (packets.size() < count) packets.resize(count);
    options->link = link;
    wire::decode({frames.data(), count}, *options, {packets.data(), count});
  }
};

}  // namespace rocesniff::capture
