#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "rocesniff/analysis/settings.h"

namespace rocesniff::analysis {

// One tracker's part of a Quota. It may hold more than an equal part for as long as no other tracker wants its own.
class Share {
 public:
  Share(Quota& quota, const std::atomic<std::size_t>& trackers) : quota_(quota), trackers_(trackers) {}
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() {
    want(0);
    quota_.give_back(held_);
  }

  std::size_t limit() const { return quota_.limit(); }
  bool take() {
    if (held_ >= equal_part() && quota_.left() <= quota_.wanted()) return false;
    const bool taken = quota_.take();
    if (taken) ++held_;
    const std::size_t lacking = equal_part() - std::min(held_, equal_part());
    want(std::min(taken ? wanted_ - std::min<std::size_t>(wanted_, 1) : wanted_ + 1, lacking));
    return taken;
  }
  void give_back() {
    --held_;
    quota_.give_back();
  }
  bool owes_one() const { return held_ > equal_part() && quota_.left() < quota_.wanted(); }

 private:
  std::size_t equal_part() const {
    return quota_.limit() / std::max<std::size_t>(trackers_.load(std::memory_order_relaxed), 1);
  }
  void want(std::size_t count) {
    if (count != wanted_) quota_.change_wanted(std::exchange(wanted_, count), count);
  }

  Quota& quota_;
  const std::atomic<std::size_t>& trackers_;
  std::size_t held_ = 0;
  std::size_t wanted_ = 0;
};

}  // namespace rocesniff::analysis
