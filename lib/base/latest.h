#pragma once

#include <array>
#include <atomic>

namespace rocesniff {

// Hands the newest value from one thread to one other, and neither ever waits (a triple buffer).
template <typename T>
class Latest {
 public:
  // The writer's own copy. It holds an older value, whose storage can be reused.
  T& draft() { return slots_[draft_]; }
  void publish() { draft_ = middle_.exchange(draft_ | kFresh, std::memory_order_acq_rel) & ~kFresh; }

  // Reader: moves to the newest value, and says whether there was one.
  bool refresh() {
    if ((middle_.load(std::memory_order_relaxed) & kFresh) == 0) return false;
    current_ = middle_.exchange(current_, std::memory_order_acq_rel) & ~kFresh;
    return true;
  }
  const T& current() const { return slots_[current_]; }

 private:
  static constexpr unsigned kFresh = 4;

  std::array<T, 3> slots_{};
  unsigned draft_ = 0;
  std::atomic<unsigned> middle_{1};
  unsigned current_ = 2;
};

}  // namespace rocesniff
