#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "rocesniff/analysis/flows/events.h"

namespace rocesniff::analysis {

// When the capture lacks frames, by its own word or by any flow's PSNs, and how much it sees of each direction.
class CaptureQuality final : public Listener {
 public:
  void on_capture_gap(const std::optional<FlowView>& /*flow*/, const CaptureGap& gap) override {
    Gap& newest = gaps_[newest_];
    if (gap.from <= newest.to && gap.to >= newest.from) {
      newest = {std::min(newest.from, gap.from), std::max(newest.to, gap.to)};
      return;
    }
    newest_ = (newest_ + 1) % gaps_.size();
    forgotten_until_ = std::max(forgotten_until_, std::exchange(gaps_[newest_], {gap.from, gap.to}).to);
  }
  bool has_gap(Nanos from, Nanos to) const {
    return from <= forgotten_until_ ||
           std::any_of(gaps_.begin(), gaps_.end(), [&](const Gap& gap) { return gap.from <= to && gap.to >= from; });
  }

  void set_coverage(std::optional<double> rx, std::optional<double> tx) {
    rx_ = std::min(rx.value_or(1), 1.0);
    tx_ = std::min(tx.value_or(1), 1.0);
  }
  // An overloaded capture takes whole windows, which hold a request's answer if they hold the request. What misleads is
  // a capture that sees much more of one direction, as on one port of a bond.
  bool covers_answers(wire::Direction requests, double least_coverage) const {
    return (rx_ >= least_coverage * tx_ || requests == wire::Direction::kRx) &&
           (tx_ >= least_coverage * rx_ || requests == wire::Direction::kTx);
  }

 private:
  struct Gap {
    Nanos from = kNever;
    Nanos to = kNever;
  };

  std::array<Gap, 512> gaps_;
  std::size_t newest_ = 0;
  Nanos forgotten_until_ = kNever;
  double rx_ = 1;
  double tx_ = 1;
};

}  // namespace rocesniff::analysis
