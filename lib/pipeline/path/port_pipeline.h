#pragma once

#include <atomic>
#include <mutex>

#include "rocesniff/pipeline/path/analysis_stage.h"
#include "rocesniff/pipeline/path/rx_stage.h"

namespace rocesniff::pipeline {

// One port's stretch of the packet path. It outlives the port's sources, so counters carry on across reopens.
class PortPipeline {
 public:
  PortPipeline(std::size_t workers, AnalysisStage::Parts parts)
      : rings(workers), rx(rings, supervisor_wakeup), analysis_stage(rings, std::move(parts)) {}

  // Runs the job between two batches, and waits for it. For threads outside the packet path.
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
  std::mutex callers_;
};

}  // namespace rocesniff::pipeline
