#pragma once

#include "rocesniff/base/time.h"

namespace rocesniff::service {

// glibc keeps what a thread has freed for that thread, so the rare large work (a snapshot, a listing of every flow)
// would leave each thread at its own peak for good. This gives such memory back.
class HeapTrimmer {
 public:
  HeapTrimmer();

  void tick(Nanos now);

 private:
  Nanos last_trim_ = steady_now();
};

}  // namespace rocesniff::service
