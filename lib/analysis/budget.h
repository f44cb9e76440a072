#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace rocesniff::analysis {

// A number of things that the trackers of all ports draw on. Any thread.
class Quota {
 public:
  explicit Quota(std::size_t limit) : limit_(limit) {}

  std::size_t limit() const { return limit_; }
  bool take() {
    std::size_t used = used_.load(std::memory_order_relaxed);
    while (used < limit_) {
      if (used_.compare_exchange_weak(used, used + 1, std::memory_order_relaxed)) return true;
    }
    return false;
  }
  void give_back(std::size_t count = 1) { used_.fetch_sub(count, std::memory_order_relaxed); }
  std::size_t left() const { return limit_ - used_.load(std::memory_order_relaxed); }

  // What trackers with less than an equal part have been refused. Those with more then give some back.
  std::size_t wanted() const { return wanted_.load(std::memory_order_relaxed); }
  void change_wanted(std::size_t from, std::size_t to) { wanted_.fetch_add(to - from, std::memory_order_relaxed); }

 private:
  std::size_t limit_;
  std::atomic<std::size_t> used_{0};
  std::atomic<std::size_t> wanted_{0};
};

inline constexpr std::size_t kDefaultMaxFlows = 262'144;
inline constexpr std::size_t kDefaultMaxSeries = 250;

// Shared by the trackers of all ports.
struct Budget {
  explicit Budget(std::size_t max_flows = kDefaultMaxFlows, std::size_t max_series = kDefaultMaxSeries)
      : flows(max_flows), series(max_series) {}

  std::uint64_t next_finding_id() { return last_finding_id.fetch_add(1, std::memory_order_relaxed) + 1; }

  Quota flows;
  Quota series;
  std::atomic<std::size_t> trackers{0};
  std::atomic<std::uint64_t> last_finding_id{0};
};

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
