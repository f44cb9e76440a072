#pragma once

#include <cstdint>
#include <deque>
#include <unordered_map>

#include "rocesniff/capture/file/reader.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::store {

// An incident repeats packets of the rotated files and of other incidents, with the same timestamps. This lets each
// through once. Equal packets within one file did cross the wire that often, so they all pass.
class Copies {
 public:
  // Incidents cover no time outside these.
  Copies(Nanos from, Nanos to) : from_(from), to_(to) {}

  bool already_passed(const capture::FileInfo& file, const wire::Frame& frame, const wire::Packet& packet) {
    return frame.time >= from_ && frame.time <= to_ && look_up(file, frame, packet);
  }

 private:
  // Copies arrive close together, since the files are merged by time.
  static constexpr std::size_t kRemembered = 1 << 16;

  struct Seen {
    const capture::FileInfo* file = nullptr;  // The last that had it.
    std::uint32_t in_that_file = 0;
    std::uint32_t passed = 0;
  };

  bool look_up(const capture::FileInfo& file, const wire::Frame& frame, const wire::Packet& packet);

  Nanos from_;
  Nanos to_;
  std::unordered_map<std::uint64_t, Seen> seen_;
  std::deque<std::uint64_t> oldest_first_;
};

}  // namespace rocesniff::store
