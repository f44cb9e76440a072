#include "rocesniff/pipeline/path/capture_round.h"

#include <poll.h>

#include <chrono>

namespace rocesniff::pipeline {
namespace {

constexpr std::size_t kFavouredTurns = 32;
// A poll that gives fewer has emptied the queue, and polling again at once would only burn the core.
constexpr std::size_t kWorthAnotherPoll = 16;
// This many frames with no rest in between mean that a second thread is worth waking.
constexpr std::size_t kHeavyLoad = 4096;
constexpr std::size_t kTrackerBehind = 3;
constexpr Nanos kSpinForBatches = 30 * kMicrosecond;

void rest(Nanos time) { std::this_thread::sleep_for(std::chrono::nanoseconds(time)); }

}  // namespace

CaptureRound::CaptureRound(double cpu_budget, std::vector<Doorbell*> worker_bells)
    : budget_(cpu_budget, steady_now(), process_cpu_time()), worker_bells_(std::move(worker_bells)) {}

void CaptureRound::operator()(StageThread& thread, Nanos now) {
  if (budget_.due(now)) {
    if (const Nanos debt = budget_.charge(now, process_cpu_time()); debt > 0) return rest(std::max(debt, kMillisecond));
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
  for (Lane* lane : thread.lanes()) {
    Pace own = Pace::kBusy;
    std::size_t turns = lane->favoured.load(std::memory_order_relaxed) ? kFavouredTurns : 1;
    for (; turns > 0 && own == Pace::kBusy; --turns) pace = std::max(pace, own = serve(*lane, now));
  }
  return pace;
}

CaptureRound::Pace CaptureRound::serve(Lane& lane, Nanos now) {
  Feeder& feeder = lane.feeder;
  feeder.take_back();
  Batch* batch = feeder.next(now);
  const std::size_t count = batch != nullptr ? batch->poll.count : 0;
  frames_since_rest_ += count;
  bool followed = false;
  if (batch != nullptr) {
    hand_on(lane, *batch, now);
  } else if (worker_bells_.empty()) {
    followed = lane.follower.try_step(now);
  }
  feeder.take_back();
  if (count >= kWorthAnotherPoll || followed) return Pace::kBusy;
  if (feeder.out_of_batches()) return Pace::kHeldUp;
  return count > 0 ? Pace::kLight : Pace::kIdle;
}

void CaptureRound::hand_on(Lane& lane, Batch& batch, Nanos now) {
  if (!worker_bells_.empty()) return worker_bells_[lane.rings.deal(&batch)]->ring();
  const bool share = lane.tracker_bell != nullptr && frames_since_rest_ >= kHeavyLoad;
  if (share && lane.feeder.batches_out() > kTrackerBehind) batch.decode();
  lane.rings.deal(&batch);
  if ((share || !lane.follower.try_step(now)) && lane.tracker_bell != nullptr) lane.tracker_bell->ring();
}

void CaptureRound::sleep(StageThread& thread, Pace pace) {
  const std::span<Lane* const> lanes = thread.lanes();
  if (pace != Pace::kHeldUp) frames_since_rest_ = 0;
  if (pace == Pace::kLight) {
    Nanos nap = Feeder::kLongestNap;
    for (const Lane* lane : lanes) nap = std::min(nap, lane->feeder.longest_nap());
    if (nap > 0) rest(nap);
    return;
  }

  // Arming reports only what comes after it, so look once more before sleeping.
  thread.bell().arm();
  std::array<capture::Source*, kMostPorts> armed{};
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    if ((armed[i] = lanes[i]->feeder.waitable_source()) != nullptr) armed[i]->arm();
  }
  const Pace last_look = serve_all(thread, steady_now());
  bool may_sleep = last_look == Pace::kIdle || last_look == Pace::kHeldUp;

  std::array<pollfd, kMostPorts + 1> events{};
  events[0] = {thread.bell().fd(), POLLIN, 0};
  int milliseconds = kLongestSleep / kMillisecond;
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    const capture::Source* source = lanes[i]->feeder.waitable_source();
    may_sleep &= source == armed[i];
    events[i + 1] = {source != nullptr ? source->wait_fd() : -1, POLLIN, 0};
    if (lanes[i]->follower.waits_for_disk()) milliseconds = 1;
  }
  if (may_sleep) poll(events.data(), lanes.size() + 1, milliseconds);
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    if (armed[i] != nullptr && lanes[i]->feeder.waitable_source() == armed[i]) armed[i]->woke();
  }
  thread.bell().disarm();
  if (last_look == Pace::kLight) sleep(thread, Pace::kLight);
}

}  // namespace rocesniff::pipeline
