#pragma once

#include <atomic>
#include <mutex>

#include "rocesniff/pipeline/path/analysis_stage.h"
#include "rocesniff/pipeline/path/rx_stage.h"

namespace rocesniff::pipeline {

// One port's part of the packet path. It outlives the port's sources, so counters carry on across reopens. Threads
// outside the path reach its tracker and journal only through jobs.
class PortPipeline {
 public:
  PortPipeline(std::size_t workers, AnalysisStage::Parts parts, bool may_shed = false)
      : rings(workers), rx(rings, supervisor_wakeup, may_shed), analysis_stage(rings, std::move(parts)) {}

  // Has the job run between two batches. False if too many are waiting, which means that the path is stuck.
  bool post(const AnalysisStage::Job& job);
  // The same, and waits until it has run.
  void call(const AnalysisStage::Job& job);

  Wakeup supervisor_wakeup;
  BatchRings rings;
  RxStage rx;
  AnalysisStage analysis_stage;
  std::atomic<bool> favoured{false};  // Its error counters are moving, so it gets most of the time.

  // Set by the thread pool before any thread sees the pipeline.
  Wakeup* capture_wakeup = nullptr;
  Wakeup* tracker_wakeup = nullptr;  // Null if the capture thread does all.

 private:
  std::mutex posting_;
};

}  // namespace rocesniff::pipeline
