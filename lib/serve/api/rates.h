#pragma once

#include <array>
#include <bitset>
#include <nlohmann/json_fwd.hpp>
#include <span>

#include "rocesniff/pipeline/status.h"

namespace rocesniff::serve {

// What some ports carry each second, added up.
class Rates {
 public:
  static Rates now(std::span<const pipeline::PortStatus> ports);
  static Rates since_start(const pipeline::PortStatus& port);

  // An object of rates, and a list of the keys that are estimates.
  void put(nlohmann::json& per_second, nlohmann::json& estimated) const;

  static constexpr std::size_t kCount = 9;

 private:
  void add(const pipeline::PortStatus& port, pipeline::Measure::ByDirection pipeline::Measure::*span);

  std::array<double, kCount> per_second_{};
  std::bitset<kCount> estimated_;
};

}  // namespace rocesniff::serve
