#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "rocesniff/traffic/stream.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::traffic {

// Frames held in memory.
class Recording {
 public:
  explicit Recording(wire::Link link = wire::Link::kEthernet) : link_(link) {}

  void add(Nanos time, std::span<const std::uint8_t> bytes);

  wire::Link link() const { return link_; }
  std::size_t size() const { return entries_.size(); }
  // Valid until the next add().
  wire::Frame operator[](std::size_t index) const;
  std::vector<wire::Frame> frames() const;

 private:
  struct Entry {
    Nanos time;
    std::size_t offset;
    std::uint32_t length;
  };

  wire::Link link_;
  std::vector<Entry> entries_;
  std::vector<std::uint8_t> bytes_;
};

struct PlayOptions {
  wire::LocalIdentity local;  // For the tally. A packet that it does not show as sent counts as received.
  Nanos start = 0;
  bool loop = false;
};

// Keeps the recording's gaps. A frame stamped before its predecessor follows it at once.
StreamPtr play(Recording recording, const PlayOptions& options);

}  // namespace rocesniff::traffic
