#include "heap.h"

#include <malloc.h>

namespace rocesniff::service {

HeapTrimmer::HeapTrimmer() {
  // Left alone, both limits rise with the largest block that was ever freed.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 2 << 20);
}

void HeapTrimmer::tick(Nanos now) {
  if (now - last_trim_ < 10 * kSecond) return;
  last_trim_ = now;
  malloc_trim(0);
}

}  // namespace rocesniff::service
