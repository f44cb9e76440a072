#include "rocesniff/pipeline/port/coverage.h"

#include <algorithm>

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
  if (readings_.size() > kReadings) readings_.pop_front();
}

Coverage CoverageMeter::coverage() const {
  return readings_.size() < 2 ? Coverage{} : between(readings_.front(), readings_.back());
}

Coverage CoverageMeter::overall() const {
  return readings_.size() < 2 || !first_ ? Coverage{} : between(*first_, readings_.back());
}

Coverage CoverageMeter::between(const Reading& first, const Reading& last) {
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
  return {ratio(rx, missing_rx, seen(wire::Direction::kRx)), ratio(tx, missing_tx, seen(wire::Direction::kTx))};
}

bool CoverageMeter::sees_nothing() const {
  constexpr double kEnoughPackets = 20;
  if (readings_.size() < kReadings) return false;
  if (!std::all_of(readings_.begin(), readings_.end(), [](const Reading& each) { return each.attached; })) return false;
  const Reading& first = readings_.front();
  const Reading& last = readings_.back();
  const double counted = rise(first.port_rx, last.port_rx).value_or(0) + rise(first.port_tx, last.port_tx).value_or(0);
  return counted >= kEnoughPackets && last.seen == first.seen;
}

}  // namespace rocesniff::pipeline
