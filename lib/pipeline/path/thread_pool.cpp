#include "rocesniff/pipeline/path/thread_pool.h"

#include <fmt/core.h>
#include <pthread.h>

#include <cmath>

#include "rocesniff/pipeline/path/capture_round.h"
#include "rocesniff/pipeline/threads.h"

namespace rocesniff::pipeline {

ThreadPlan plan_threads(double cpu_budget, std::size_t ports, std::optional<std::size_t> workers, bool more_may_come) {
  const auto cores = static_cast<std::size_t>(std::max(1.0, std::ceil(cpu_budget)));
  ThreadPlan plan;
  // A port to a thread comes first, since a batch that stays on one core costs least.
  plan.capture = std::clamp<std::size_t>(ports, 1, cores);
  plan.trackers = std::min(cores - plan.capture, plan.capture);
  const std::size_t spare = cores - plan.capture - plan.trackers;
  constexpr std::size_t kMostUsefulWorkers = 8;
  plan.workers = workers.value_or(spare > 1 ? std::min(spare - 1, kMostUsefulWorkers * plan.capture) : 0);
  if (plan.workers > 0) plan.trackers = std::max<std::size_t>(plan.trackers, 1);
  if (more_may_come) plan.capture = std::min(cores, kMostPorts);
  return plan;
}

ThreadPool::ThreadPool(const ThreadPlan& plan, double cpu_budget) {
  const auto start = [](Threads& threads, std::string_view role, const StageThread::Round& round) {
    threads.push_back(std::make_unique<StageThread>(fmt::format("{}-{}", role, threads.size()), round));
  };
  const auto track = [](PortPipeline& pipeline, Nanos now) {
    if (!pipeline.analysis_stage.try_step(now)) return false;
    pipeline.capture_wakeup->ring();
    return true;
  };
  for (std::size_t i = 0; i < plan.trackers; ++i) start(trackers_, "tracker", working_round(track));

  std::vector<Wakeup*> worker_wakeups;
  for (std::size_t i = 0; i < plan.workers; ++i) {
    const auto decode = [i](PortPipeline& pipeline, Nanos) {
      if (!pipeline.rings.decode_one(i)) return false;
      pipeline.tracker_wakeup->ring();
      return true;
    };
    start(workers_, "worker", working_round(decode));
    worker_wakeups.push_back(&workers_.back()->wakeup());
  }
  for (std::size_t i = 0; i < plan.capture; ++i) start(capture_, "capture", CaptureRound(cpu_budget, worker_wakeups));
}

void ThreadPool::add(PortPipeline& pipeline, const std::optional<cpu_set_t>& near_card, bool link_up) {
  // Often only every second port has a cable, so those with a link are spread by themselves, and the others from the
  // far end.
  const std::size_t turn = ports_[link_up ? 1 : 0]++;
  const auto place = [&](const Threads& threads) {
    return link_up ? turn % threads.size() : threads.size() - 1 - turn % threads.size();
  };
  StageThread& capture = *capture_[place(capture_)];
  // Workers need a tracker thread. Without them, a port that would have to share one does better with none.
  const bool has_tracker = !workers_.empty() || turn < trackers_.size();
  StageThread* tracker = has_tracker ? trackers_[place(trackers_)].get() : nullptr;
  pipeline.capture_wakeup = &capture.wakeup();
  if (tracker != nullptr) {
    pipeline.tracker_wakeup = &tracker->wakeup();
    assign(*tracker, pipeline, near_card);
  }
  for (const auto& worker : workers_) assign(*worker, pipeline, near_card);
  assign(capture, pipeline, near_card);
}

void ThreadPool::assign(StageThread& thread, PortPipeline& pipeline, const std::optional<cpu_set_t>& near_card) {
  const cpu_set_t allowed = allowed_cpus();
  cpu_set_t wanted = near_card.value_or(allowed);
  CPU_AND(&wanted, &wanted, &allowed);
  if (CPU_COUNT(&wanted) == 0) wanted = allowed;
  cpu_set_t& cpus = cpus_[&thread];
  CPU_OR(&cpus, &cpus, &wanted);
  pthread_setaffinity_np(thread.handle(), sizeof cpus, &cpus);
  thread.add(pipeline);
}

void ThreadPool::stop() {
  for (const Threads* threads : {&capture_, &workers_, &trackers_}) {
    for (const auto& thread : *threads) thread->stop();
  }
}

Nanos ThreadPool::last_round() const {
  Nanos earliest = steady_now();
  for (const Threads* threads : {&capture_, &workers_, &trackers_}) {
    for (const auto& thread : *threads) earliest = std::min(earliest, thread->last_round());
  }
  return earliest;
}

}  // namespace rocesniff::pipeline
