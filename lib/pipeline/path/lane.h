#pragma once

#include <atomic>
#include <mutex>

#include "rocesniff/pipeline/path/feeder.h"
#include "rocesniff/pipeline/path/follower.h"

namespace rocesniff::pipeline {

// One port's stretch of the packet path. It outlives the port's sources, so counters carry on across reopens.
class Lane {
 public:
  Lane(std::size_t workers, Follower::Parts parts)
      : rings(workers), feeder(rings, supervisor_bell), follower(rings, std::move(parts)) {}

  // Runs the job between two batches, and waits for it. For threads outside the packet path.
  void call(const Follower::Job& job);

  Doorbell supervisor_bell;
  BatchRings rings;
  Feeder feeder;
  Follower follower;
  std::atomic<bool> favoured{false};  // Its error counters are moving, so it gets most of the time.

  // Set by the crew before any thread sees the lane.
  Doorbell* capture_bell = nullptr;
  Doorbell* tracker_bell = nullptr;  // Null if the capture thread does all.

 private:
  std::mutex callers_;
};

}  // namespace rocesniff::pipeline
