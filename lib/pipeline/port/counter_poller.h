#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "rocesniff/base/ring.h"
#include "rocesniff/pipeline/port/supervisor.h"

namespace rocesniff::pipeline {

// A reading of a port's counters, and how the capture stood at that moment.
struct CounterSample {
  std::shared_ptr<const host::CounterReading> reading;
  Nanos system_time = 0;
  CaptureStatus capture;
  analysis::ByDirection packets_seen{};
  std::uint64_t other_frames_seen = 0;
  std::uint64_t capture_gaps = 0;  // Batches before which the queue may have run empty.
};

// Reads a port's counters, attached or not, on a thread of its own and as often as their cost allows. Its methods are
// the main thread's.
class CounterPoller {
 public:
  // `ports` counts the ports that share the host's RTNL lock. `news` is rung for each sample.
  CounterPoller(capture::PortName name, PortPipeline& pipeline, Supervisor& supervisor,
                const std::atomic<std::size_t>& ports, Wakeup& news);
  ~CounterPoller();

  std::vector<CounterSample> take_samples();
  // The guard needs the costly counters in every sample.
  void set_urgent(bool urgent) { urgent_ = urgent; }
  // The sniffer has attached or detached, so the next interval should begin soon.
  void sample_soon();
  // It takes one last sample, and ends. The packet path must run until join() has returned.
  void stop();
  void join();

 private:
  void run();
  void wait_until(Nanos time);
  CounterSample sample(host::PortCounters& counters, bool costly);

  const capture::PortName name_;
  PortPipeline& pipeline_;
  Supervisor& supervisor_;
  const std::atomic<std::size_t>& ports_;
  Wakeup& news_;

  // The polling thread's own.
  host::PortLocation location_;
  std::uint64_t reopens_ = 0;

  Ring<CounterSample> samples_;
  Wakeup wakeup_;
  std::atomic<bool> wanted_soon_{false};
  std::atomic<bool> urgent_{false};
  std::atomic<bool> stopping_{false};

  std::thread thread_;
};

}  // namespace rocesniff::pipeline
