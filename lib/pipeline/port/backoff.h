#pragma once

#include <algorithm>

#include "rocesniff/base/time.h"
#include "rocesniff/capture/open_error.h"

namespace rocesniff::pipeline {

// The waits between tries to open a port. Each is twice the last, up to a limit that depends on what went wrong.
class Backoff {
 public:
  explicit Backoff(Nanos first) : first_(first), next_(first) {}

  Nanos next(capture::OpenError::Kind failure) {
    const Nanos delay = std::min(next_, longest(failure));
    next_ = 2 * delay;
    return delay;
  }
  void reset() { next_ = first_; }

 private:
  Nanos longest(capture::OpenError::Kind failure) const {
    using Kind = capture::OpenError::Kind;
    // Each try pins a whole queue, and a host may have dozens of virtual functions that will never do.
    if (failure == Kind::kUnsupported) return 1024 * first_;
    // Looking for an absent device costs next to nothing, and its return should be noticed soon.
    return failure == Kind::kAbsent ? std::min(32 * first_, kSecond) : 32 * first_;
  }

  Nanos first_;
  Nanos next_;
};

}  // namespace rocesniff::pipeline
