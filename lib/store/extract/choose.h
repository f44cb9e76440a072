#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "rocesniff/capture/file/filter.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/select.h"

namespace rocesniff::store {

// A packet must meet all of this.
struct Choice {
  wire::PacketSelector selector;  // A QP brings its reverse direction with it, and an IP address its LID.
  capture::Filter filter;
  bool handshake = false;  // QPs also bring the CM messages of their connections.
  // Someone is watching a live pipe. Its packets then wait only until the QP is paired, and a second at most.
  bool prompt = false;
};

struct ChosenBatch {
  std::vector<wire::Frame> frames;  // All of them, chosen or not.
  std::vector<wire::Packet> packets;
  std::vector<std::uint32_t> chosen;  // Places in both.
  wire::Link link = wire::Link::kEthernet;
  std::uint64_t first_in_file = 1;  // The number of frames[0].
  const capture::FileInfo* file = nullptr;
  std::shared_ptr<const void> bytes;  // Keeps the frames valid.

  // Of its part of the file.
  std::uint64_t size() const {
    return static_cast<std::uint64_t>(frames.back().data - frames.front().data) + frames.back().captured;
  }
};

// Reads all of a merge that decodes, and visits each batch in order until `visit` returns false. Logs a warning if a
// reverse direction is missing.
void choose_packets(capture::Merge& merge, const Choice& choice, const std::function<bool(const ChosenBatch&)>& visit);

}  // namespace rocesniff::store
