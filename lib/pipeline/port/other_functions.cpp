#include "rocesniff/pipeline/port/other_functions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "rocesniff/base/text.h"

namespace rocesniff::pipeline {
namespace {

// Below these lie broadcasts, flooded frames that the card filters out, and a BMC that shares the port.
constexpr double kLeastOtherRate = 200;
constexpr double kLeastOtherShare = 0.05;

double total_of(const host::CounterReading& reading, const std::string& name) {
  const host::CounterValue* value = reading.last_known(name);
  return value != nullptr ? static_cast<double>(value->total) : 0;
}

}  // namespace

void OtherFunctions::add(const host::CounterReading& reading, const analysis::ByDirection& packets_seen,
                         std::uint64_t other_frames_seen) {
  const auto rdma = std::array{reading.rdma_packets_received(), reading.rdma_packets_sent()};
  if (!rdma[0] || !rdma[1] || !reading.find("rx_packets_phy") || !reading.find("tx_packets_phy")) return;
  Counts now{.time = reading.last_known("rx_packets_phy")->time};
  now.skew = std::abs(now.time - reading.time);
  for (const std::size_t i : {0, 1}) {
    const std::string direction = i == 0 ? "rx" : "tx";
    // Pause frames and what the port discards reach no function.
    now.wire[i] = total_of(reading, direction + "_packets_phy") - total_of(reading, direction + "_pause_ctrl_phy") -
                  total_of(reading, direction + "_discards_phy");
    now.own[i] = static_cast<double>(rdma[i].value_or(0)) + total_of(reading, direction + "_vport_unicast_packets") +
                 total_of(reading, direction + "_vport_multicast_packets");
    now.seen[i] = static_cast<double>(packets_seen[i] + packets_seen[2] + other_frames_seen);
  }
  const std::optional<Counts> before = std::exchange(last_, now);
  if (!before || now.time <= before->time) return;

  ++intervals_;
  const double seconds = to_seconds(now.time - before->time);
  wire_rate_ = 0;
  for (const std::size_t i : {0, 1}) {
    const double wire = (now.wire[i] - before->wire[i]) / seconds;
    const double own = std::max(now.own[i] - before->own[i], now.seen[i] - before->seen[i]) / seconds;
    const double others = wire - own * (1 + to_seconds(std::max(now.skew, before->skew)) / seconds);
    // A burst between the two reads shows in one interval only, so two in a row must agree.
    const double rate = others >= std::max(kLeastOtherRate, kLeastOtherShare * wire) ? others : 0;
    rates_[i] = std::min(rate, std::exchange(last_rates_[i], rate));
    wire_rate_ += std::max(wire, rate);
  }
}

std::string OtherFunctions::describe() const {
  // Of the latest interval, as the wire's rate is. The traffic may have begun in the midst of the one before.
  const double rate = (rates_[0] > 0 ? last_rates_[0] : 0) + (rates_[1] > 0 ? last_rates_[1] : 0);
  return fmt::format(
      "about {} frames a second, {:.0f}% of those on the wire, belong to other functions of this card, such as SR-IOV "
      "virtual functions. A sniffer on this one cannot see them, and its counters leave them out",
      with_commas(std::llround(rate)), 100 * rate / wire_rate_);
}

}  // namespace rocesniff::pipeline
