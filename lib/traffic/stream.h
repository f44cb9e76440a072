#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>

#include "rocesniff/base/time.h"

namespace rocesniff::traffic {

inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();
inline constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

// Room for one frame. The caller sets `data` and `room`; a stream copies what fits and sets the rest.
struct Slot {
  std::uint8_t* data;
  std::uint32_t room;
  std::uint32_t length;
  Nanos time;  // Since the stream began.
};

// RDMA traffic as the local host's port would count it.
struct Tally {
  struct Way {
    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;
    std::uint64_t cnps = 0;
    std::uint64_t marked = 0;
  };
  struct Traits {
    bool sent, cnp, marked;
  };

  void count(const Traits& packet, std::uint32_t length);

  Way received;
  Way sent;
};
Tally operator+(const Tally& a, const Tally& b);

// Frames in time order, for one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // When the next frame is due; kNever after the last.
  virtual Nanos next_time() const = 0;
  // Gives the frames that are due by `until`, as many as there are slots.
  virtual std::size_t fill(std::span<Slot> slots, Nanos until) = 0;
  // Passes over at most `most` frames that are due by `until`.
  virtual std::uint64_t skip(std::uint64_t most, Nanos until);
  // Of all frames so far, skipped ones too.
  virtual Tally tally() const = 0;
};

using StreamPtr = std::unique_ptr<Stream>;

}  // namespace rocesniff::traffic
