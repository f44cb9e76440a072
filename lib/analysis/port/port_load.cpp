#include "rocesniff/analysis/port/port_load.h"

#include <fmt/core.h>

#include <algorithm>

#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

struct MeasureInfo {
  std::string_view name;
  double noise;  // A smaller difference means nothing.
};

constexpr MeasureInfo kMeasureInfo[] = {
    {"throughput", 1e6}, {"pausing the network", 0.01}, {"pause frames sent", 100}, {"PCIe stalls", 0.05},
    {"discards", 1},
};
static_assert(std::size(kMeasureInfo) == kMeasures.size());

constexpr double kThroughputKept = 0.95;
constexpr double kWorseFactor = 2;

constexpr std::size_t slot_of(Measure measure) { return static_cast<std::size_t>(measure); }

std::optional<double> scaled(PortSample::Total count, double factor = 1) {
  if (!count) return std::nullopt;
  return static_cast<double>(*count) * factor;
}

// Bytes, frames, or seconds spent.
std::optional<double> amount_between(Measure measure, const PortSample& from, const PortSample& to) {
  switch (measure) {
    case Measure::kThroughput: return scaled(rise(from.bytes, to.bytes));
    case Measure::kPausedShare:
      return scaled(greatest_rise(from.pauses_sent.microseconds, to.pauses_sent.microseconds).amount, 1e-6);
    case Measure::kPauseFrames: return scaled(greatest_rise(from.pauses_sent.frames, to.pauses_sent.frames).amount);
    case Measure::kPciStalls:
      return std::max(scaled(rise(from.pci_stalled_seconds, to.pci_stalled_seconds)),
                      scaled(to.pci_stalled_percent, to_seconds(to.time - from.time) / 100));
    case Measure::kDiscards: return scaled(rise(from.discards, to.discards));
  }
  return std::nullopt;
}

}  // namespace

std::string_view measure_name(Measure measure) { return kMeasureInfo[slot_of(measure)].name; }

std::string format_measure(Measure measure, double value) {
  if (measure == Measure::kThroughput) return format_bit_rate(value);
  if (measure == Measure::kPauseFrames || measure == Measure::kDiscards) return fmt::format("{:.0f} a second", value);
  return fmt::format("{:.0f}% of the time", std::min(value, 1.0) * 100);
}

bool is_worse(Measure measure, double value, double reference) {
  const double noise = kMeasureInfo[slot_of(measure)].noise;
  if (measure == Measure::kThroughput) return value < reference * kThroughputKept - noise;
  return value > reference * kWorseFactor + noise;
}

void PortLoad::add(const PortSample& from, const PortSample& to) {
  if (to.time <= from.time) return;
  length_ += to.time - from.time;
  for (const Measure measure : kMeasures) {
    if (const auto amount = amount_between(measure, from, to)) {
      sums_[slot_of(measure)].amount += *amount;
      sums_[slot_of(measure)].seconds += to_seconds(to.time - from.time);
    }
  }
}

void PortLoad::add(const PortLoad& other) {
  length_ += other.length_;
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    sums_[i].amount += other.sums_[i].amount;
    sums_[i].seconds += other.sums_[i].seconds;
  }
}

std::optional<double> PortLoad::mean(Measure measure) const {
  const Sum& sum = sums_[slot_of(measure)];
  if (sum.seconds == 0) return std::nullopt;
  return sum.amount / sum.seconds;
}

bool PortLoad::worse_than(const PortLoad& other, Measure measure) const {
  const auto own = mean(measure);
  const auto reference = other.mean(measure);
  return own && reference && is_worse(measure, *own, *reference);
}

std::string compare_measure(Measure measure, const PortLoad& attached, const PortLoad& detached) {
  return fmt::format("{} {} attached, {} detached", measure_name(measure),
                     format_measure(measure, attached.mean(measure).value_or(0)),
                     format_measure(measure, detached.mean(measure).value_or(0)));
}

}  // namespace rocesniff::analysis
