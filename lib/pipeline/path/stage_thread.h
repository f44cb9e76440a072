#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <thread>

#include "rocesniff/base/doorbell.h"
#include "rocesniff/pipeline/path/lane.h"

namespace rocesniff::pipeline {

inline constexpr std::size_t kMostPorts = 64;
// No thread of the packet path sleeps for longer, so that time moves on for a quiet port.
inline constexpr Nanos kLongestSleep = 100 * kMillisecond;

// A thread of the packet path and the lanes that it serves. It repeats `round` until it is stopped.
class StageThread {
 public:
  using Round = std::function<void(StageThread&, Nanos now)>;

  StageThread(const std::string& name, Round round);
  ~StageThread() { stop(); }

  // The thread that made it.
  void add(Lane& lane);
  void stop();
  std::thread::native_handle_type handle() { return thread_.native_handle(); }

  // Any thread.
  std::span<Lane* const> lanes() const { return {lanes_.data(), lane_count_.load(std::memory_order_acquire)}; }
  Doorbell& bell() { return bell_; }
  Nanos last_round() const { return last_round_.load(std::memory_order_relaxed); }

 private:
  std::array<Lane*, kMostPorts> lanes_{};
  std::atomic<std::size_t> lane_count_{0};
  std::atomic<bool> stopping_{false};
  Doorbell bell_;
  alignas(64) std::atomic<Nanos> last_round_{steady_now()};
  std::thread thread_;
};

// A round that does `work` for each lane. When there is none it spins briefly, then sleeps until the bell rings.
StageThread::Round working_round(std::function<bool(Lane&, Nanos now)> work);

}  // namespace rocesniff::pipeline
