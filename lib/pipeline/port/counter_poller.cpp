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

CounterPoller::CounterPoller(capture::PortName name, PortPipeline& pipeline, Supervisor& supervisor,
                             const std::atomic<std::size_t>& ports, Wakeup& news)
    : name_(std::move(name)),
      pipeline_(pipeline),
      supervisor_(supervisor),
      ports_(ports),
      news_(news),
      samples_(kMostWaitingSamples),
      thread_([this] { run(); }) {}

CounterPoller::~CounterPoller() {
  stop();
  join();
}

std::vector<CounterSample> CounterPoller::take_samples() {
  std::vector<CounterSample> taken;
  samples_.consume_all([&taken](const CounterSample& sample) { taken.push_back(sample); });
  return taken;
}

void CounterPoller::sample_soon() {
  wanted_soon_ = true;
  wakeup_.ring();
}

void CounterPoller::stop() {
  stopping_ = true;
  wakeup_.ring();
}

void CounterPoller::join() {
  if (thread_.joinable()) thread_.join();
}

void CounterPoller::wait_until(Nanos time) {
  for (wakeup_.arm(); !stopping_; wakeup_.arm()) {
    const Nanos now = steady_now();
    if (wanted_soon_.exchange(false)) time = std::min(time, now + kSettlingTime);
    if (now >= time) return;
    wakeup_.wait(time - now);
  }
}

void CounterPoller::run() {
  name_this_thread("counters");
  host::PortCounters counters(location_);
  std::optional<Nanos> costly_read_at;
  Nanos next_sample = 0;
  for (bool last = false; !last;) {
    wait_until(next_sample);
    last = stopping_;
    const Nanos now = steady_now();
    const host::PollPace& pace = counters.pace();
    // A period of one second means every sample, even one that comes early.
    const Nanos costly_period = pace.costly_period(ports_, urgent_);
    const bool costly = last || !costly_read_at || costly_period == kSecond || now - *costly_read_at >= costly_period;
    if (costly) costly_read_at = now - kSettlingTime;  // Samples come a little unevenly.
    next_sample = now + pace.cheap_period();
    try {
      samples_.push(sample(counters, costly));
      news_.ring();
    } catch (const std::exception& error) {
      log::warn("{}: the card's counters were not read: {}", name_.to_string(), error.what());
    }
  }
}

CounterSample CounterPoller::sample(host::PortCounters& counters, bool costly) {
  CounterSample sample{.capture = supervisor_.status_for_poller()};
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
