#pragma once

#include <memory>
#include <vector>

#include "rocesniff/analysis/port/guard.h"
#include "rocesniff/analysis/port/health.h"
#include "rocesniff/pipeline/port/counter_poller.h"
#include "rocesniff/pipeline/port/coverage.h"
#include "rocesniff/pipeline/port/workload_drops.h"

namespace rocesniff::pipeline {

// Acts on the samples of a port's counters: coverage, findings, the guard, and which port gets the CPU when it is
// short. Owned by the main thread.
class CounterMonitor {
 public:
  // `uses_queue`: the port is sniffed through verbs, so the sniffer's drops are among the card's.
  CounterMonitor(capture::PortName name, bool uses_queue, PortPipeline& pipeline, host::QpOwners& owners,
                 std::shared_ptr<analysis::Budget> budget);

  // Returns the findings that are new, have grown or are over.
  std::vector<analysis::Finding> add(const CounterSample& sample, const LiveSettings& settings);
  // The run is over, and this is all that the sniffer saw.
  void finish(const analysis::ByDirection& packets_seen);
  // Fills in what comes from the counters.
  void describe(PortStatus& status) const;

  const analysis::Guard& guard() const { return guard_; }
  const analysis::TransportErrors& transport_errors() const { return health_.transport_errors(); }

 private:
  void measure_coverage(const CounterSample& sample);
  void warn_of_seeing_nothing();
  void count_workload_drops(const CounterSample& sample);
  void tell_tracker(std::vector<analysis::PortOutage> outages);
  void favour_if_troubled(const host::CounterReading& reading);

  const capture::PortName name_;
  const bool uses_queue_;
  PortPipeline& pipeline_;
  host::QpOwners& owners_;

  std::shared_ptr<const host::CounterReading> reading_ = std::make_shared<host::CounterReading>();
  analysis::PortHealth health_;
  analysis::Guard guard_;
  CoverageMeter coverage_;
  OtherFunctions other_functions_;
  OtherFunctions::ByDirection others_so_far_{};
  WorkloadDrops workload_drops_;
  std::shared_ptr<const CardErrors> card_errors_ = std::make_shared<CardErrors>();
  std::shared_ptr<const host::OwnerTable> told_owners_;
  std::optional<std::uint64_t> errors_;
  Nanos favoured_until_ = 0;
  std::uint64_t own_drops_ = 0;
  Nanos dropping_until_ = 0;
  bool warned_of_seeing_nothing_ = false;
  bool warned_of_other_functions_ = false;
};

}  // namespace rocesniff::pipeline
