#include "rocesniff/pipeline/path/port_pipeline.h"

#include <future>

namespace rocesniff::pipeline {

void PortPipeline::call(const AnalysisStage::Job& job) {
  const std::lock_guard lock(callers_);  // One job at a time, so the ring always has room.
  const auto task = std::make_shared<std::packaged_task<void(AnalysisStage&)>>(job);
  std::future<void> done = task->get_future();
  analysis_stage.post([task](AnalysisStage& inside) { (*task)(inside); });
  (tracker_wakeup != nullptr ? tracker_wakeup : capture_wakeup)->ring();
  done.get();
}

}  // namespace rocesniff::pipeline
