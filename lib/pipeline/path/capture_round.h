#pragma once

#include <array>
#include <vector>

#include "rocesniff/pipeline/path/cpu_budget.h"
#include "rocesniff/pipeline/path/stage_thread.h"

namespace rocesniff::pipeline {

// What a capture thread does, again and again: it gives each of its ports a turn, and rests as long as they allow.
//
// At ordinary rates it takes each batch through every stage itself, while the batch is in its cache, and naps between
// polls so that batches are large. Under load it hands batches of whole frames to the port's tracker thread,
// and decodes them only while that thread is behind. With workers, it only hands batches to them.
class CaptureRound {
 public:
  CaptureRound(double cpu_budget, std::vector<Wakeup*> worker_wakeups);

  void operator()(StageThread& thread, Nanos now);

 private:
  enum class Pace { kIdle, kLight, kHeldUp, kBusy };  // Of several ports, the greatest counts.

  Pace serve(PortPipeline& pipeline, Nanos now);
  void dispatch(PortPipeline& pipeline, Batch& batch, Nanos now);
  Pace serve_all(StageThread& thread, Nanos now);
  void sleep(StageThread& thread, Pace pace);

  CpuBudget budget_;
  std::vector<Wakeup*> worker_wakeups_;
  std::size_t frames_since_rest_ = 0;
  Nanos last_busy_ = 0;
  Nanos over_budget_until_ = 0;
  bool missed_frames_ = false;  // Perhaps, since the budget was last overspent.
};

}  // namespace rocesniff::pipeline
