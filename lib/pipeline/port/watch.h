#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "rocesniff/analysis/port/guard.h"
#include "rocesniff/analysis/port/health.h"
#include "rocesniff/pipeline/port/coverage.h"
#include "rocesniff/pipeline/port/supervisor.h"
#include "rocesniff/pipeline/threads.h"

namespace rocesniff::pipeline {

// Reads a port's own counters once a second, attached or not, on a thread of its own, and acts on them: coverage,
// findings, the guard, and who is favoured when the CPU is short. Any thread may call any method.
class CounterWatch {
 public:
  struct Facts {
    std::shared_ptr<const host::CounterReading> counters = std::make_shared<host::CounterReading>();
    Coverage coverage;
    Coverage overall_coverage;
    bool dropping = false;
    std::uint64_t guard_trips = 0;
    std::array<std::uint64_t, analysis::kKindCount> findings{};
    std::vector<analysis::Finding> active_findings;
  };

  CounterWatch(capture::PortName name, PortPipeline& pipeline, Supervisor& supervisor, host::QpOwners& owners,
               std::shared_ptr<analysis::Budget> budget, LiveSettings settings);

  void set_settings(const LiveSettings& settings);
  Facts facts() const;
  std::vector<analysis::Finding> take_findings();

 private:
  void look();
  void measure_coverage(const host::CounterReading& reading, const CaptureStatus& capture);
  void tell_tracker(const std::vector<analysis::PortOutage>& outages);
  void favour_if_troubled(const host::CounterReading& reading);
  void guard(const analysis::PortSample& sample, const CaptureStatus& capture, bool enabled);

  const capture::PortName name_;
  PortPipeline& pipeline_;
  Supervisor& supervisor_;
  host::QpOwners& owners_;

  // The watching thread's own.
  host::PortLocation location_;
  host::PortCounters counters_{location_};
  analysis::PortHealth health_;
  analysis::Guard guard_;
  CoverageMeter coverage_;
  std::shared_ptr<const host::OwnerTable> told_owners_;
  std::optional<std::uint64_t> errors_;
  Nanos favoured_until_ = 0;
  std::uint64_t lost_ = 0;
  Nanos dropping_until_ = 0;
  std::uint64_t newest_finding_ = 0;
  bool warned_of_blindness_ = false;

  mutable std::mutex mutex_;
  LiveSettings settings_;
  Facts facts_;
  std::vector<analysis::Finding> findings_;

  Periodic thread_;
};

}  // namespace rocesniff::pipeline
