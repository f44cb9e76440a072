#include "rocesniff/pipeline/path/stage_thread.h"

#include "rocesniff/base/system.h"

namespace rocesniff::pipeline {

StageThread::StageThread(const std::string& name, Round round)
    : thread_([this, name, round = std::move(round)] {
        name_this_thread(name);
        while (!stopping_.load(std::memory_order_acquire)) {
          const Nanos now = steady_now();
          last_round_.store(now, std::memory_order_relaxed);
          round(*this, now);
        }
      }) {}

void StageThread::add(PortPipeline& pipeline) {
  const std::size_t count = pipeline_count_.load(std::memory_order_relaxed);
  pipelines_.at(count) = &pipeline;
  pipeline_count_.store(count + 1, std::memory_order_release);
}

void StageThread::stop() {
  stopping_.store(true, std::memory_order_release);
  wakeup_.ring();
  if (thread_.joinable()) thread_.join();
}

StageThread::Round working_round(std::function<bool(PortPipeline&, Nanos now)> work) {
  return [work = std::move(work), last_work = Nanos{0}](StageThread& thread, Nanos now) mutable {
    constexpr Nanos kSpin = 30 * kMicrosecond;
    const bool may_sleep = now - last_work > kSpin;
    if (may_sleep) thread.wakeup().arm();
    bool worked = false;
    Nanos sleep = kLongestSleep;
    for (PortPipeline* pipeline : thread.pipelines()) {
      worked |= work(*pipeline, now);
      if (pipeline->analysis_stage.waits_for_disk()) sleep = kMillisecond;
    }
    if (worked) last_work = steady_now();
    if (may_sleep && !worked) {
      thread.wakeup().wait(sleep);
    } else if (may_sleep) {
      thread.wakeup().disarm();
    }
  };
}

}  // namespace rocesniff::pipeline
