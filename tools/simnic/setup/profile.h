#pragma once

#include <cstdint>
#include <string_view>

#include "rocesniff/base/time.h"

namespace rocesniff::simnic {

enum class Driver { kMlx5, kMlx4, kRxe };

// What sets one kind of card apart from another. The clock rates are test values.
struct Profile {
  std::string_view name;
  Driver driver = Driver::kMlx5;
  std::uint32_t part_id = 0;
  std::string_view firmware;
  std::uint32_t gigabits = 100;
  int max_receives = 32768;
  std::uint32_t clock_khz = 156'250;  // 0 if completions carry no stamps.
  std::uint32_t clock_shift = 23;
  Nanos clock_lead = 0;  // Of the card's PTP clock over system time.
  bool free_running_stamps = true;
  bool sniffer_rule = true;
  bool infiniband = false;
  bool roce_v2 = true;
  bool virtual_function = false;
};

// Throws UsageError.
const Profile& find_profile(std::string_view name);

}  // namespace rocesniff::simnic
