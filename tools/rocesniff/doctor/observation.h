#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/capture/verbs/verbs_source.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::tool::doctor {

// What a short capture saw. It keeps no addresses and no payload, so it can go into a bug report.
struct Observation {
  struct DirectionCounts {
    std::uint64_t packets = 0;
    std::uint64_t icrc_good = 0;
    std::uint64_t icrc_bad = 0;
  };

  std::uint64_t frames = 0;
  std::array<DirectionCounts, 3> by_direction;  // By wire::Direction.
  std::uint64_t cut = 0;
  std::uint64_t cut_without_length = 0;  // The card gave a length below the packet's own.
  std::uint64_t pause_frames = 0;
  std::uint64_t tagged = 0;
  std::uint32_t longest = 0;
  std::uint64_t wakeups = 0;
  std::uint64_t missed_wakeups = 0;  // Sleeps that ran their full time, with frames waiting at their end.
  std::optional<Nanos> least_delay;  // From a frame's timestamp to our polling it.
  capture::SourceHealth health;      // The last, with every warning.

  const DirectionCounts& in_direction(wire::Direction direction) const {
    return by_direction[static_cast<std::size_t>(direction)];
  }
};

// A sniffer, polled and serviced on the calling thread.
class Probe {
 public:
  // Throws capture::OpenError.
  explicit Probe(capture::VerbsOptions options);

  capture::Source& source() { return *source_; }
  const Observation& seen() const { return seen_; }

  // Takes frames for that long, or until the source fails.
  void run(Nanos duration);
  // Detaches, and takes what is still queued.
  const Observation& finish();

 private:
  capture::Poll take_batch();
  void count(const wire::Frame& frame, const wire::Packet& packet);
  void service();

  std::unique_ptr<capture::Source> source_;
  wire::DecodeOptions decoding_;
  std::array<wire::Frame, capture::kBatchFrames> frames_;
  std::array<wire::Packet, capture::kBatchFrames> packets_;
  Observation seen_;
};

}  // namespace rocesniff::tool::doctor
