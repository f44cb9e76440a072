#pragma once

#include "rocesniff/traffic/stream.h"

// Streams made of other streams.
namespace rocesniff::traffic {

struct Pace {
  double rate = 0;            // Frames a second.
  std::uint64_t burst = 0;    // If not 0, a pause follows every so many frames.
  Nanos burst_gap = kSecond;  // That pause.
};

// Replaces the frames' times with those of the pace.
StreamPtr paced(StreamPtr frames, const Pace& pace);
// Every frame is due as soon as it is asked for, and is stamped shortly before `until`.
StreamPtr on_demand(StreamPtr frames);
StreamPtr limited(StreamPtr frames, std::uint64_t count);
// Both, in time order.
StreamPtr merged(StreamPtr first, StreamPtr second);
// Spreads `per_gap` frames of the endless `filler` over each gap of `frames`.
StreamPtr padded(StreamPtr frames, StreamPtr filler, std::uint64_t per_gap);

}  // namespace rocesniff::traffic
