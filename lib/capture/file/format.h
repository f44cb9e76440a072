#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "rocesniff/capture/source.h"
#include "rocesniff/wire/frame.h"

namespace rocesniff::capture {

// A record longer than this is taken for damage. tcpdump and Wireshark stop at 256 KiB.
inline constexpr std::size_t kMaxRecordSize = 1 << 20;

// Consecutive frames on one link.
struct FrameRun {
  std::array<wire::Frame, kBatchFrames> frames;
  std::size_t count = 0;
  wire::Link link = wire::Link::kEthernet;

  // False if the frame has to start another run.
  bool add(const wire::Frame& frame, wire::Link its_link) {
    if (count == frames.size() || (count > 0 && its_link != link)) return false;
    link = its_link;
    frames[count++] = frame;
    return true;
  }
};

// The parser of one file format. It does no I/O, and its errors do not name the file.
class Format {
 public:
  // The most that detect() needs to see.
  static constexpr std::size_t kProbeSize = 24;

  // Throws Error, saying what the file is instead.
  static std::unique_ptr<Format> detect(std::span<const std::uint8_t> start);

  virtual ~Format() = default;
  // Moves the whole records at the start of `bytes` into the empty `run`, and returns how many bytes it is done with.
  // That may be none though the run has frames, if they were held back from earlier bytes.
  // At damage it stops if the run has frames, and otherwise throws Error.
  virtual std::size_t parse(std::span<const std::uint8_t> bytes, FrameRun& run) = 0;
  // Called at the end. Says what was passed over, or throws Error if that was everything.
  virtual std::optional<std::string> finish() { return std::nullopt; }
  // Whether it is in the middle of a record that it has taken in part.
  virtual bool within_record() const { return false; }
};

}  // namespace rocesniff::capture
