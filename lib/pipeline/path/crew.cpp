#include "rocesniff/pipeline/path/crew.h"

#include <fmt/core.h>
#include <pthread.h>

#include <cmath>

#include "rocesniff/pipeline/path/capture_round.h"
#include "rocesniff/pipeline/threads.h"

namespace rocesniff::pipeline {

ThreadPlan plan_threads(double cpu_budget, std::size_t ports, std::optional<std::size_t> workers) {
  const auto cores = static_cast<std::size_t>(std::max(1.0, std::ceil(cpu_budget)));
  ThreadPlan plan;
  // A port to a thread comes first, since a batch that stays on one core costs least.
  plan.capture = std::clamp<std::size_t>(ports, 1, cores);
  plan.trackers = std::min(cores - plan.capture, plan.capture);
  const std::size_t spare = cores - plan.capture - plan.trackers;
  constexpr std::size_t kMostUsefulWorkers = 8;
  plan.workers = workers.value_or(spare > 1 ? std::min(spare - 1, kMostUsefulWorkers * plan.capture) : 0);
  if (plan.workers > 0) plan.trackers = std::max<std::size_t>(plan.trackers, 1);
  return plan;
}

Crew::Crew(const ThreadPlan& plan, double cpu_budget) {
  const auto start = [](Threads& threads, std::string_view role, const StageThread::Round& round) {
    threads.push_back(std::make_unique<StageThread>(fmt::format("{}-{}", role, threads.size()), round));
  };
  const auto track = [](Lane& lane, Nanos now) {
    if (!lane.follower.try_step(now)) return false;
    lane.capture_bell->ring();
    return true;
  };
  for (std::size_t i = 0; i < plan.trackers; ++i) start(trackers_, "tracker", working_round(track));

  std::vector<Doorbell*> worker_bells;
  for (std::size_t i = 0; i < plan.workers; ++i) {
    const auto decode = [i](Lane& lane, Nanos) {
      if (!lane.rings.decode_one(i)) return false;
      lane.tracker_bell->ring();
      return true;
    };
    start(workers_, "worker", working_round(decode));
    worker_bells.push_back(&workers_.back()->bell());
  }
  for (std::size_t i = 0; i < plan.capture; ++i) start(capture_, "capture", CaptureRound(cpu_budget, worker_bells));
}

void Crew::add(Lane& lane, const std::optional<cpu_set_t>& near_card) {
  StageThread& capture = *capture_[lanes_ % capture_.size()];
  StageThread* tracker = trackers_.empty() ? nullptr : trackers_[lanes_ % trackers_.size()].get();
  ++lanes_;
  lane.capture_bell = &capture.bell();
  if (tracker != nullptr) {
    lane.tracker_bell = &tracker->bell();
    assign(*tracker, lane, near_card);
  }
  for (const auto& worker : workers_) assign(*worker, lane, near_card);
  assign(capture, lane, near_card);
}

void Crew::assign(StageThread& thread, Lane& lane, const std::optional<cpu_set_t>& near_card) {
  const cpu_set_t allowed = allowed_cpus();
  cpu_set_t wanted = near_card.value_or(allowed);
  CPU_AND(&wanted, &wanted, &allowed);
  if (CPU_COUNT(&wanted) == 0) wanted = allowed;
  cpu_set_t& cpus = cpus_[&thread];
  CPU_OR(&cpus, &cpus, &wanted);
  pthread_setaffinity_np(thread.handle(), sizeof cpus, &cpus);
  thread.add(lane);
}

void Crew::stop() {
  for (const Threads* threads : {&capture_, &workers_, &trackers_}) {
    for (const auto& thread : *threads) thread->stop();
  }
}

Nanos Crew::last_round() const {
  Nanos earliest = steady_now();
  for (const Threads* threads : {&capture_, &workers_, &trackers_}) {
    for (const auto& thread : *threads) earliest = std::min(earliest, thread->last_round());
  }
  return earliest;
}

}  // namespace rocesniff::pipeline
