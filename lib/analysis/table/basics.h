#pragma once

#include <algorithm>
#include <cstdint>

#include "rocesniff/base/time.h"

namespace rocesniff::analysis {

// A flow's place in the table.
using Slot = std::uint32_t;
inline constexpr Slot kNoSlot = 0xffffffff;

inline constexpr std::uint32_t kNoPsn = 0xffffffff;

// Times are kept within this of zero, so that no timestamp in a file can overflow a difference.
inline constexpr Nanos kTimeLimit = Nanos{4'000'000'000} * kSecond;
inline constexpr Nanos kNever = -kTimeLimit - kSecond * 100'000'000;

// Timestamps in files step back a little now and then, and damaged ones leap by years.
constexpr Nanos elapsed(Nanos from, Nanos to) { return std::clamp<Nanos>(to - from, 0, 1000 * kHour); }

}  // namespace rocesniff::analysis
