#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "rocesniff/base/latest.h"
#include "rocesniff/pipeline/path/port_pipeline.h"
#include "rocesniff/pipeline/port/backoff.h"
#include "rocesniff/pipeline/port/pauses.h"
#include "rocesniff/pipeline/port/plan.h"
#include "rocesniff/pipeline/status.h"

namespace rocesniff::pipeline {

// Keeps one port's source open for as long as it is wanted, on a thread of its own: lends it to the pipeline, watches
// its health, and opens it again with backoff. The main thread calls its methods, but for status_for_poller().
class Supervisor {
 public:
  // `news` is rung when the port's state changes.
  Supervisor(PortPlan plan, PortPipeline& pipeline, const Options& options, std::optional<Pause> pause, Wakeup& news);
  ~Supervisor();

  // Once the pipeline has its threads.
  void start();
  void set_pause(const std::optional<Pause>& pause);
  // An empty reason lets the port attach again.
  void set_guarded(const std::string& reason);
  void set_settings(const LiveSettings& settings);
  // The port then drains, closes and becomes kEnded.
  void stop();
  void join();

  CaptureStatus status();
  const CaptureStatus& status_for_poller();
  // As of the last status().
  wire::Direction direction(const wire::Address& src, const wire::Address& dst) const;
  // Why a file could not be read to its end.
  std::string failure();
  // Its thread has been in one call to the driver for longer than any should take.
  bool stuck(Nanos now) const;

 private:
  struct Orders {
    std::optional<Pause> pause;
    std::string guard_reason;
    std::vector<wire::Network> local_networks;
    bool stopping = false;
  };
  struct Report {
    CaptureStatus status;
    wire::LocalHost local;
    std::string failure;
  };

  void send_orders();
  const Orders& read_orders();
  void publish();
  void run();
  bool wait_until_wanted();
  std::unique_ptr<capture::Source> open();
  std::string capture(capture::Source& source);
  void note_health(const capture::SourceHealth& health);
  void update_decoding();
  void drain(capture::Source& source);
  void wait_to_retry(const std::string& reason, capture::OpenError::Kind kind = capture::OpenError::Kind::kFailed);
  void sleep(Nanos timeout, int wake_fd = -1);
  void set_state(PortState state, std::string reason = {});
  bool wanted();

  PortPlan plan_;
  PortPipeline& pipeline_;
  Wakeup& news_;
  const std::string label_;
  const std::uint16_t udp_port_;
  const bool check_tx_icrc_;
  std::atomic<Nanos> busy_since_;

  Orders given_;  // The main thread's own.
  Latest<Orders> orders_;
  Latest<Report> reports_;
  Latest<CaptureStatus> for_poller_;

  // The supervising thread's own.
  CaptureStatus status_;
  wire::LocalIdentity identity_;
  wire::LocalHost local_;  // With the networks that the settings add.
  std::string failure_;
  Backoff backoff_;
  bool logged_failure_ = false;  // Since the source last opened.
  Nanos reason_logged_at_ = 0;
  std::string logged_reason_;
  std::uint64_t earlier_dropped_ = 0;
  std::uint64_t earlier_oversized_ = 0;
  std::uint64_t earlier_pcie_bytes_ = 0;
  bool opened_before_ = false;

  std::thread thread_;
};

}  // namespace rocesniff::pipeline
