#pragma once

#include <deque>
#include <optional>

#include "rocesniff/analysis/verdict.h"
#include "rocesniff/pipeline/status.h"

namespace rocesniff::pipeline {

// Makes a port's verdicts from the rest of its status. Owned by the thread that makes the status.
class VerdictMeter {
 public:
  static constexpr Nanos kWindow = 5 * kSecond;

  explicit VerdictMeter(Nanos started) : whole_since_(started) {}

  // Fills in `verdict`, `overall_verdict` and `whole_since`.
  void judge(PortStatus& port, const std::shared_ptr<const FindingList>& findings, Nanos steady_time,
             Nanos system_time);

 private:
  struct Reading {
    Nanos time = 0;  // The steady clock.
    std::shared_ptr<const analysis::Snapshot> traffic;
    std::optional<std::uint64_t> port_rx;
    std::optional<std::uint64_t> port_tx;
    std::uint64_t dropped = 0;
  };

  analysis::Verdict verdict_since(const Reading& from, const Reading& now, const Coverage& coverage,
                                  PortState state) const;

  Reading first_{.traffic = std::make_shared<analysis::Snapshot>()};
  std::deque<Reading> window_{first_};
  std::optional<Nanos> last_detached_;  // The steady clock.
  std::optional<Nanos> whole_since_;
  std::shared_ptr<const FindingList> findings_read_;
  analysis::Severity worst_ever_ = analysis::Severity::kInfo;
};

}  // namespace rocesniff::pipeline
