#pragma once

#include "rocesniff/capture/source.h"

namespace rocesniff::pipeline {

// Makes an overloaded source deliver whole windows. Reposting buffers as they come free would give short runs of
// frames with a hole after each, which nobody can diagnose. So once the queue has overflowed, it is left to drain and
// then refilled at once, until the consumer catches up. Owned by the capture thread.
class Windows {
 public:
  void observe(capture::Source& source, const capture::Poll& poll, Nanos now) {
    const bool drained = poll.count == 0 && poll.blind_before;
    if (!shut_) {
      if (poll.count > 0 && (poll.blind_before || refilled_)) set_shut(source, true, now);
    } else if (drained || (poll.count == 0 && now - shut_at_ > kTimeToFill)) {
      set_shut(source, false, now);
      refilled_ = drained;
    }
  }

  // The queue has just been filled again, so frames are about to come.
  bool refilled() const { return refilled_; }

 private:
  // Sooner than this after a refill, an empty poll does not mean that the consumer has caught up.
  static constexpr Nanos kTimeToFill = 200 * kMicrosecond;

  void set_shut(capture::Source& source, bool shut, Nanos now) {
    source.set_intake(!shut);
    shut_ = shut;
    shut_at_ = now;
    refilled_ = false;
  }

  bool shut_ = false;
  bool refilled_ = false;
  Nanos shut_at_ = 0;
};

}  // namespace rocesniff::pipeline
