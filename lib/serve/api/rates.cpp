#include "rocesniff/serve/api/rates.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace rocesniff::serve {
namespace {

using pipeline::Measure;
using pipeline::PortTraffic;

struct RateInfo {
  const char* key;
  Measure PortTraffic::*measure;
  std::optional<wire::Direction> direction = std::nullopt;  // Absent for all together.
};

constexpr std::array<RateInfo, Rates::kCount> kRateTable{{
    {"bytes", &PortTraffic::bytes},
    {"rx_bytes", &PortTraffic::bytes, wire::Direction::kRx},
    {"tx_bytes", &PortTraffic::bytes, wire::Direction::kTx},
    {"packets", &PortTraffic::packets},
    {"ce", &PortTraffic::ce},
    {"cnp", &PortTraffic::cnp},
    {"rx_cnp", &PortTraffic::cnp, wire::Direction::kRx},
    {"tx_cnp", &PortTraffic::cnp, wire::Direction::kTx},
    {"resent", &PortTraffic::resent},
}};

}  // namespace

Rates Rates::now(std::span<const pipeline::PortStatus> ports) {
  Rates rates;
  for (const pipeline::PortStatus& port : ports) rates.add(port, &Measure::per_second);
  return rates;
}

Rates Rates::since_start(const pipeline::PortStatus& port) {
  Rates rates;
  rates.add(port, &Measure::mean_per_second);
  return rates;
}

void Rates::add(const pipeline::PortStatus& port, Measure::ByDirection Measure::*span) {
  for (std::size_t i = 0; i < kCount; ++i) {
    const RateInfo& info = kRateTable[i];
    const Measure& measure = port.carried.*info.measure;
    const Measure::ByDirection& ways = measure.*span;
    per_second_[i] += info.direction ? ways[static_cast<std::size_t>(*info.direction)] : ways[0] + ways[1] + ways[2];
    if (measure.estimated) estimated_.set(i);
  }
}

void Rates::put(nlohmann::json& per_second, nlohmann::json& estimated) const {
  estimated = nlohmann::json::array();
  for (std::size_t i = 0; i < kCount; ++i) {
    per_second[kRateTable[i].key] = std::round(per_second_[i] * 10) / 10;
    if (estimated_[i]) estimated.push_back(kRateTable[i].key);
  }
}

}  // namespace rocesniff::serve
