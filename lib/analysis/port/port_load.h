#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "rocesniff/analysis/port/sample.h"

namespace rocesniff::analysis {

// The figures of a port that a sniffer could make worse.
enum class Measure { kThroughput, kPausedShare, kPauseFrames, kPciStalls, kDiscards };

inline constexpr std::array kMeasures = {Measure::kThroughput, Measure::kPausedShare, Measure::kPauseFrames,
                                         Measure::kPciStalls, Measure::kDiscards};

std::string_view measure_name(Measure measure);             // "PCIe stalls"
std::string format_measure(Measure measure, double value);  // "40% of the time"
// Whether `value` is so much worse than `reference` that it is not noise.
bool is_worse(Measure measure, double value, double reference);

// The mean of each measure over a stretch of time.
class PortLoad {
 public:
  void add(const PortSample& from, const PortSample& to);
  void add(const PortLoad& other);

  std::optional<double> mean(Measure measure) const;
  // False unless both know the measure.
  bool worse_than(const PortLoad& other, Measure measure) const;
  Nanos length() const { return length_; }

 private:
  struct Sum {
    double amount = 0;
    double seconds = 0;
  };

  std::array<Sum, kMeasures.size()> sums_{};
  Nanos length_ = 0;
};

// "discards 900 a second attached, 0 a second detached"
std::string compare_measure(Measure measure, const PortLoad& attached, const PortLoad& detached);

}  // namespace rocesniff::analysis
