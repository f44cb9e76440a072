#include "rocesniff/pipeline/port/counter_poller.h"

#include "rocesniff/base/log.h"
#include "rocesniff/base/system.h"

namespace rocesniff::pipeline {
namespace {

// Counters are cached, and a stall outlasts its cause.
constexpr Nanos kSettlingTime = 200 * kMillisecond;
// Counters are totals, so nothing is lost with a sample that the main thread was too late for.
constexpr std::size_t kMostWaitingSamples = 16;

}  // namespace

CounterPoller::CounterPoller(capture::PortName name, PortPipeline& pipeline, const Supervisor& supervisor,
                             const std::atomic<std::size_t>& ports, Wakeup& news)
    : name_(std::move(name)), pipeline_(pipeline), supervisor_(supervisor), ports_(ports), news_(news), thread_([this] {
        run();
      }) {}

CounterPoller::~CounterPoller() {
  stop();
  join();
}

std::vector<CounterSample> CounterPoller::take_samples() {
  const std::lock_guard lock(mutex_);
  return std::exchange(samples_, {});
}

void CounterPoller::set_urgent(bool urgent) {
  const std::lock_guard lock(mutex_);
  urgent_ = urgent;
}

void CounterPoller::sample_soon() {
  const std::lock_guard lock(mutex_);
  next_sample_ = std::min(next_sample_, steady_now() + kSettlingTime);
  changed_.notify_one();
}

void CounterPoller::stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_one();
}

void CounterPoller::join() {
  if (thread_.joinable()) thread_.join();
}

void CounterPoller::run() {
  name_this_thread("counters");
  host::PortCounters counters(location_);
  std::optional<Nanos> costly_read_at;
  std::unique_lock lock(mutex_);
  for (bool last = false; !last;) {
    while (!stopping_ && steady_now() < next_sample_) {
      changed_.wait_for(lock, std::chrono::nanoseconds(next_sample_ - steady_now()));
    }
    last = stopping_;
    const Nanos now = steady_now();
    const host::PollPace& pace = counters.pace();
    // A period of one second means every sample, even one that comes early.
    const Nanos costly_period = pace.costly_period(ports_, urgent_);
    const bool costly = last || !costly_read_at || costly_period == kSecond || now - *costly_read_at >= costly_period;
    if (costly) costly_read_at = now - kSettlingTime;  // Samples come a little unevenly.
    next_sample_ = now + pace.cheap_period();
    lock.unlock();
    try {
      CounterSample taken = sample(counters, costly);
      lock.lock();
      if (samples_.size() == kMostWaitingSamples) samples_.erase(samples_.begin());
      samples_.push_back(std::move(taken));
      news_.ring();
    } catch (const std::exception& error) {
      log::warn("{}: the card's counters were not read: {}", name_.to_string(), error.what());
      if (!lock.owns_lock()) lock.lock();
    }
  }
}

CounterSample CounterPoller::sample(host::PortCounters& counters, bool costly) {
  CounterSample sample{.capture = supervisor_.status()};
  const host::PortLocation location{sample.capture.sysfs_path, name_.port, sample.capture.netdev};
  const bool reopened = std::exchange(reopens_, sample.capture.reopens) != sample.capture.reopens;
  if (reopened || location != location_) counters.move_to(location_ = location);

  host::CounterReading reading = counters.read_cheap();
  sample.system_time = system_now();
  pipeline_.call([&sample](AnalysisStage& stage) {
    const analysis::Totals totals = stage.tracker().totals();
    sample.packets_seen = totals.packets_by_direction;
    sample.other_frames_seen = totals.frames - totals.packets;
    sample.capture_gaps = stage.capture_gaps();
  });
  sample.reading = std::make_shared<const host::CounterReading>(costly ? counters.read_costly() : std::move(reading));
  if (const std::string warning = counters.take_warning(); !warning.empty()) {
    log::warn("{}: {}", name_.to_string(), warning);
  }
  return sample;
}

}  // namespace rocesniff::pipeline
