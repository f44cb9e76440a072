#include "rocesniff/pipeline/path/port_pipeline.h"

#include <future>
#include <thread>

namespace rocesniff::pipeline {

bool PortPipeline::post(const AnalysisStage::Job& job) {
  const std::lock_guard lock(posting_);
  if (!analysis_stage.post(job)) return false;
  (tracker_wakeup != nullptr ? tracker_wakeup : capture_wakeup)->ring();
  return true;
}

void PortPipeline::call(const AnalysisStage::Job& job) {
  const auto task = std::make_shared<std::packaged_task<void(AnalysisStage&)>>(job);
  std::future<void> done = task->get_future();
  while (!post([task](AnalysisStage& stage) { (*task)(stage); }))
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  done.get();
}

}  // namespace rocesniff::pipeline
