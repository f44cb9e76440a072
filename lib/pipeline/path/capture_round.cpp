#include "rocesniff/pipeline/path/capture_round.h"

#include <poll.h>

#include <algorithm>
#include <chrono>

#include "rocesniff/base/cpu_time.h"

namespace rocesniff::pipeline {
namespace {

constexpr std::size_t kFavouredTurns = 32;
// A poll that gives fewer has emptied the queue, and polling again at once would only burn the core.
constexpr std::size_t kWorthAnotherPoll = 16;
// This many frames with no rest in between mean that a second thread is worth waking.
constexpr std::size_t kHeavyLoad = 4096;
// Twice the usual queue with no rest: the thread cannot keep up.
constexpr std::size_t kNeverRests = 65'536;
constexpr Nanos kOverBudgetLasts = 100 * kMillisecond;
// A long gap can hide the whole of a fault, but each gap costs every flow a few packets on the slow path. So only a
// thread that must rest for most of the time takes fewer and longer rests.
constexpr Nanos kDeepDebt = 2 * kMillisecond;
constexpr Nanos kLongRest = 10 * kMillisecond;
constexpr std::size_t kTrackerBehind = 3;
constexpr Nanos kSpinForBatches = 30 * kMicrosecond;

// Any other work costs less than moving it to another core.
bool has_long_icrcs(const Batch& batch) {
  constexpr std::uint32_t kLongFrame = 512;
  const auto frames = std::span(batch.frames).first(std::min<std::size_t>(batch.poll.count, 16));
  return !batch.evidence_only &&
         std::ranges::count_if(frames, [](const wire::Frame& frame) { return frame.captured >= kLongFrame; }) >= 4;
}

void rest(Nanos time) { std::this_thread::sleep_for(std::chrono::nanoseconds(time)); }

}  // namespace

CaptureRound::CaptureRound(double cpu_budget, std::vector<Wakeup*> worker_wakeups)
    : budget_(cpu_budget, steady_now(), capture_cpu_time()), worker_wakeups_(std::move(worker_wakeups)) {}

void CaptureRound::operator()(StageThread& thread, Nanos now) {
  if (budget_.due(now)) {
    if (const Nanos debt = budget_.charge(now, capture_cpu_time()); debt > 0) {
      const bool mostly_blind = std::exchange(missed_frames_, false) && debt > kDeepDebt;
      const Nanos time = std::max(debt, mostly_blind ? kLongRest : kMillisecond);
      over_budget_until_ = now + time + kOverBudgetLasts;
      return rest(time);
    }
  }
  const Pace pace = serve_all(thread, now);
  if (pace == Pace::kBusy) {
    last_busy_ = now;
  } else if (pace != Pace::kHeldUp || now - last_busy_ > kSpinForBatches) {
    sleep(thread, pace);
  }
}

CaptureRound::Pace CaptureRound::serve_all(StageThread& thread, Nanos now) {
  Pace pace = Pace::kIdle;
  for (PortPipeline* pipeline : thread.pipelines()) {
    Pace own = Pace::kBusy;
    std::size_t turns = pipeline->favoured.load(std::memory_order_relaxed) ? kFavouredTurns : 1;
    for (; turns > 0 && own == Pace::kBusy; --turns) pace = std::max(pace, own = serve(*pipeline, now));
  }
  return pace;
}

CaptureRound::Pace CaptureRound::serve(PortPipeline& pipeline, Nanos now) {
  RxStage& rx = pipeline.rx;
  rx.take_back();
  Batch* batch = rx.next(now, {now < over_budget_until_ || frames_since_rest_ >= kNeverRests, budget_.runs_low()});
  const std::size_t count = batch != nullptr ? batch->poll.count : 0;
  frames_since_rest_ += count;
  missed_frames_ |= count > 0 && batch->poll.blind_before;
  bool analysed = false;
  if (batch != nullptr) {
    dispatch(pipeline, *batch, now);
  } else if (worker_wakeups_.empty()) {
    analysed = pipeline.analysis_stage.try_step(now);
  }
  rx.take_back();
  if ((count >= kWorthAnotherPoll && !rx.can_nap()) || analysed) return Pace::kBusy;
  if (rx.out_of_batches()) return Pace::kHeldUp;
  return count > 0 ? Pace::kLight : Pace::kIdle;
}

void CaptureRound::dispatch(PortPipeline& pipeline, Batch& batch, Nanos now) {
  if (!worker_wakeups_.empty()) return worker_wakeups_[pipeline.rings.deal(&batch)]->ring();
  const bool share = pipeline.tracker_wakeup != nullptr && frames_since_rest_ >= kHeavyLoad && has_long_icrcs(batch);
  if (share && pipeline.rx.batches_out() > kTrackerBehind) batch.decode();
  pipeline.rings.deal(&batch);
  if ((share || !pipeline.analysis_stage.try_step(now)) && pipeline.tracker_wakeup != nullptr)
    pipeline.tracker_wakeup->ring();
}

void CaptureRound::sleep(StageThread& thread, Pace pace) {
  const std::span<PortPipeline* const> pipelines = thread.pipelines();
  if (pace != Pace::kHeldUp) frames_since_rest_ = 0;
  if (pace == Pace::kLight) {
    Nanos nap = RxStage::kLongestNap;
    for (const PortPipeline* pipeline : pipelines) nap = std::min(nap, pipeline->rx.longest_nap());
    if (nap > 0) rest(nap);
    return;
  }

  // Arming reports only what comes after it, so look once more before sleeping.
  thread.wakeup().arm();
  std::array<capture::Source*, kMostPorts> armed{};
  for (std::size_t i = 0; i < pipelines.size(); ++i) {
    if ((armed[i] = pipelines[i]->rx.waitable_source()) != nullptr) armed[i]->arm();
  }
  const Pace last_look = serve_all(thread, steady_now());
  bool may_sleep = last_look == Pace::kIdle || last_look == Pace::kHeldUp;

  std::array<pollfd, kMostPorts + 1> events{};
  events[0] = {thread.wakeup().fd(), POLLIN, 0};
  int milliseconds = kLongestSleep / kMillisecond;
  for (std::size_t i = 0; i < pipelines.size(); ++i) {
    const capture::Source* source = pipelines[i]->rx.waitable_source();
    may_sleep &= source == armed[i];
    events[i + 1] = {source != nullptr ? source->wait_fd() : -1, POLLIN, 0};
    if (pipelines[i]->analysis_stage.waits_for_disk()) milliseconds = 1;
  }
  if (may_sleep) poll(events.data(), pipelines.size() + 1, milliseconds);
  for (std::size_t i = 0; i < pipelines.size(); ++i) {
    if (armed[i] != nullptr && pipelines[i]->rx.waitable_source() == armed[i]) armed[i]->woke();
  }
  thread.wakeup().disarm();
  if (last_look == Pace::kLight) sleep(thread, Pace::kLight);
}

}  // namespace rocesniff::pipeline
