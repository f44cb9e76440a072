#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <thread>

#include "rocesniff/base/wakeup.h"
#include "rocesniff/pipeline/path/port_pipeline.h"

namespace rocesniff::pipeline {

inline constexpr std::size_t kMostPorts = 64;
// No thread of the packet path sleeps for longer, so that time moves on for a quiet port.
inline constexpr Nanos kLongestSleep = 100 * kMillisecond;

// A thread of the packet path and the pipelines that it serves. It repeats `round` until it is stopped.
class StageThread {
 public:
  using Round = std::function<void(StageThread&, Nanos now)>;

  StageThread(const std::string& name, Round round);
  ~StageThread() { stop(); }

  // The thread that made it.
  void add(PortPipeline& pipeline);
  void stop();
  std::thread::native_handle_type handle() { return thread_.native_handle(); }

  // Any thread.
  std::span<PortPipeline* const> pipelines() const {
    return {pipelines_.data(), pipeline_count_.load(std::memory_order_acquire)};
  }
  Wakeup& wakeup() { return wakeup_; }
  Nanos last_round() const { return last_round_.load(std::memory_order_relaxed); }

 private:
  std::array<PortPipeline*, kMostPorts> pipelines_{};
  std::atomic<std::size_t> pipeline_count_{0};
  std::atomic<bool> stopping_{false};
  Wakeup wakeup_;
  alignas(64) std::atomic<Nanos> last_round_{steady_now()};
  std::thread thread_;
};

// A round that does `work` for each pipeline. When there is none it spins briefly, then sleeps until the wakeup rings.
StageThread::Round working_round(std::function<bool(PortPipeline&, Nanos now)> work);

}  // namespace rocesniff::pipeline
