#include "card/clock.h"

#include <cmath>

namespace rocesniff::simnic {
namespace {

constexpr std::uint64_t kMlx5StampMask = (1ULL << 41) - 1;
constexpr std::uint64_t kMlx4StampMask = (1ULL << 48) - 1;
constexpr std::uint64_t kCyclesAtStart = 1ULL << 36;
constexpr std::uint64_t kPagePeriod = 1ULL << 32;

}  // namespace

CardClock::CardClock(const Profile& profile)
    : nominal_rate_(profile.clock_khz / 1e6),
      cycles_per_nano_(nominal_rate_),
      shift_(profile.clock_shift),
      counter_mask_(profile.driver == Driver::kMlx4 ? kMlx4StampMask : ~std::uint64_t{0}),
      stamp_mask_(profile.driver == Driver::kMlx4 ? kMlx4StampMask : kMlx5StampMask),
      anchor_time_(steady_now()),
      anchor_cycles_(kCyclesAtStart),
      origin_time_(system_now() + profile.clock_lead),
      origin_cycles_(kCyclesAtStart) {}

mlx5dv_clock_info CardClock::page_at(Nanos time) const {
  const auto mult = static_cast<std::uint32_t>(std::llround(std::ldexp(1 / nominal_rate_, static_cast<int>(shift_))));
  const std::uint64_t periods = (cycles_at(time) - origin_cycles_) / kPagePeriod;
  // A period is a multiple of 2^shift, so no fraction is left over.
  const std::uint64_t elapsed = periods * (kPagePeriod >> shift_) * mult;
  return {.nsec = static_cast<std::uint64_t>(origin_time_) + elapsed,
          .last_cycles = (origin_cycles_ + periods * kPagePeriod) & stamp_mask_,
          .frac = 0,
          .mult = mult,
          .shift = shift_,
          .mask = stamp_mask_};
}

void CardClock::move_anchor(Nanos now) {
  anchor_cycles_ = cycles_at(now);
  anchor_time_ = now;
}

void CardClock::drift(Nanos now, std::int64_t parts_per_million) {
  move_anchor(now);
  cycles_per_nano_ = nominal_rate_ * (1 + static_cast<double>(parts_per_million) / 1e6);
}

void CardClock::wrap_after(Nanos now, Nanos delay) {
  move_anchor(now);
  const auto left = static_cast<std::uint64_t>(static_cast<double>(delay) * cycles_per_nano_);
  const std::uint64_t leap = (0 - left - anchor_cycles_) & stamp_mask_;
  anchor_cycles_ += leap;
  origin_cycles_ += leap;
}

}  // namespace rocesniff::simnic
