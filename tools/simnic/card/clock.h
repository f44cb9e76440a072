#pragma once

#include <infiniband/mlx5dv.h>

#include <cstdint>

#include "rocesniff/base/time.h"
#include "setup/profile.h"

namespace rocesniff::simnic {

// A card's free-running counter, and the PTP time that the driver derives from it. Times given are steady_now()'s.
class CardClock {
 public:
  explicit CardClock(const Profile& profile);

  std::uint64_t cycles_at(Nanos time) const {
    const auto elapsed = static_cast<std::int64_t>(static_cast<double>(time - anchor_time_) * cycles_per_nano_);
    return (anchor_cycles_ + static_cast<std::uint64_t>(elapsed)) & counter_mask_;
  }
  std::uint64_t stamp_mask() const { return stamp_mask_; }
  // The page that the driver shares. Like the real one, it is refreshed only every 2^32 cycles.
  mlx5dv_clock_info page_at(Nanos time) const;

  void drift(Nanos now, std::int64_t parts_per_million);
  void step(Nanos amount) { origin_time_ += amount; }
  void wrap_after(Nanos now, Nanos delay);

 private:
  void move_anchor(Nanos now);

  double nominal_rate_;
  double cycles_per_nano_;
  std::uint32_t shift_;
  std::uint64_t counter_mask_;
  std::uint64_t stamp_mask_;
  Nanos anchor_time_;
  std::uint64_t anchor_cycles_;
  Nanos origin_time_;  // PTP time when the counter stood at `origin_cycles_`.
  std::uint64_t origin_cycles_;
};

}  // namespace rocesniff::simnic
