#include "rocesniff/pipeline/port/coverage.h"

#include <algorithm>
#include <functional>

namespace rocesniff::pipeline {
namespace {

std::optional<double> rise(std::optional<std::uint64_t> from, std::optional<std::uint64_t> to) {
  if (!from || !to || *to < *from) return std::nullopt;
  return static_cast<double>(*to - *from);
}

}  // namespace

void CoverageMeter::add(Reading reading) {
  // The port's counters lag a little, so they may not yet include the first packets that were seen.
  if (readings_.empty()) reading.seen = {};
  if (!first_ && (reading.port_rx || reading.port_tx)) first_ = reading;
  readings_.push_back(reading);
  while (readings_.size() > 2 && reading.time - readings_[1].time >= kWindow) readings_.pop_front();
}

Coverage CoverageMeter::coverage() const {
  return readings_.size() < 2 ? Coverage{} : between(readings_.front(), readings_.back());
}

Coverage CoverageMeter::overall() const {
  return readings_.size() < 2 || !first_ ? Coverage{} : between(*first_, readings_.back());
}

Coverage CoverageMeter::between(const Reading& first, const Reading& last) {
  // The two counts are not taken at one instant, which would show in a shorter time.
  constexpr Nanos kShortestSpan = 800 * kMillisecond;
  if (last.time - first.time < kShortestSpan) return {};
  const auto seen = [&](wire::Direction direction) {
    const auto index = static_cast<std::size_t>(direction);
    return static_cast<double>(last.seen[index] - first.seen[index]);
  };
  const std::optional<double> rx = rise(first.port_rx, last.port_rx);
  const std::optional<double> tx = rise(first.port_tx, last.port_tx);
  const double missing_rx = std::max(0.0, rx.value_or(0) - seen(wire::Direction::kRx));
  const double missing_tx = std::max(0.0, tx.value_or(0) - seen(wire::Direction::kTx));

  const auto ratio = [&](std::optional<double> counted, double missing, double own) -> std::optional<double> {
    if (!counted || (*counted == 0 && own > 0)) return std::nullopt;  // A counter that stands still says nothing.
    if (*counted == 0) return last.attached ? 1 : 0;
    // Packets of unknown direction went one way or the other, presumably where some are missing.
    const double unknown = missing > 0 ? seen(wire::Direction::kUnknown) * missing / (missing_rx + missing_tx) : 0;
    return std::min(1.0, (own + unknown) / *counted);
  };
  Coverage coverage{.own_rx = ratio(rx, missing_rx, seen(wire::Direction::kRx)),
                    .own_tx = ratio(tx, missing_tx, seen(wire::Direction::kTx))};
  const auto of_wire = [&](std::optional<double> own, std::optional<double> counted, std::size_t direction) {
    const double others = last.others[direction] - first.others[direction];
    coverage.other_functions += static_cast<std::uint64_t>(others);
    if (own && others > 0) *own *= counted.value_or(0) / (counted.value_or(0) + others);
    return own;
  };
  coverage.rx = of_wire(coverage.own_rx, rx, 0);
  coverage.tx = of_wire(coverage.own_tx, tx, 1);
  return coverage;
}

bool CoverageMeter::sees_nothing() const {
  return !readings_.empty() && readings_.back().time - readings_.front().time >= kWindow &&
         std::ranges::all_of(readings_, &Reading::attached) && saw_nothing(readings_.back().seen);
}

bool CoverageMeter::saw_nothing(const analysis::ByDirection& seen) const {
  constexpr double kEnoughPackets = 20;
  const auto first = std::find_if_not(readings_.rbegin(), readings_.rend(), std::mem_fn(&Reading::attached)).base();
  if (first == readings_.end()) return false;
  const Reading& last = readings_.back();
  const double counted =
      rise(first->port_rx, last.port_rx).value_or(0) + rise(first->port_tx, last.port_tx).value_or(0);
  return counted >= kEnoughPackets && seen == first->seen;
}

}  // namespace rocesniff::pipeline
