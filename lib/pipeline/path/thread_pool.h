#pragma once

#include <sched.h>

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "rocesniff/pipeline/path/stage_thread.h"

namespace rocesniff::pipeline {

// How a CPU budget is spent. The writer has a thread besides these, since it blocks on the disk.
struct ThreadPlan {
  std::size_t capture = 1;
  std::size_t trackers = 0;
  std::size_t workers = 0;
};

// With `more_may_come`, there is a capture thread for each core, however few the ports are now.
ThreadPlan plan_threads(double cpu_budget, std::size_t ports, std::optional<std::size_t> workers,
                        bool more_may_come = false);

// The threads of the packet path, which all ports share. Owned by one thread.
class ThreadPool {
 public:
  ThreadPool(const ThreadPlan& plan, double cpu_budget);
  ~ThreadPool() { stop(); }

  std::size_t workers() const { return workers_.size(); }
  // The pipeline must last until stop(). Its threads keep to the CPUs near the cards that they serve.
  void add(PortPipeline& pipeline, const std::optional<cpu_set_t>& near_card, bool link_up);
  void stop();
  // When the thread that has been quiet for longest last finished a round.
  Nanos last_round() const;

 private:
  using Threads = std::vector<std::unique_ptr<StageThread>>;

  void assign(StageThread& thread, PortPipeline& pipeline, const std::optional<cpu_set_t>& near_card);

  Threads trackers_;
  Threads workers_;
  Threads capture_;
  std::map<const StageThread*, cpu_set_t> cpus_;
  std::array<std::size_t, 2> ports_{};  // Those whose link was down, and up.
};

}  // namespace rocesniff::pipeline
