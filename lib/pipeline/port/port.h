#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>

#include "rocesniff/pipeline/finding_log.h"
#include "rocesniff/pipeline/path/thread_pool.h"
#include "rocesniff/pipeline/port/counter_monitor.h"
#include "rocesniff/pipeline/port/transport_findings.h"

namespace rocesniff::pipeline {

// What all ports share.
struct SharedState {
  explicit SharedState(const Options& options);

  store::Store store;
  std::shared_ptr<analysis::Budget> budget;
  PacketLimit limit;
  host::QpOwners owners;
  std::atomic<std::size_t> polled_ports{0};
  Wakeup news;  // Wakes the main thread, which makes the status.
};

// One port, with its pipeline, its supervisor and its counters. Once started it belongs to the main thread, but for
// name() and pipeline(). Other threads learn its state from the Status.
class Port {
 public:
  // It starts no thread, and no thread knows of it.
  Port(PortPlan plan, const Options& options, std::optional<Pause> pause, SharedState& shared, std::size_t workers);
  // From here on it must outlive the pool's threads, even if this throws.
  void start(ThreadPool& thread_pool, bool link_up);

  PortStatus status();
  void collect_findings(FindingLog& log);
  void set_settings(const LiveSettings& settings);
  // Null for a file.
  CounterPoller* poller() { return poller_ ? &*poller_ : nullptr; }

  const capture::PortName& name() const { return name_; }
  PortPipeline& pipeline() { return pipeline_; }
  Supervisor& supervisor() { return supervisor_; }
  store::PortJournal& journal() { return journal_; }

 private:
  // An incident whose QP the kernel had not been asked about yet.
  struct Unowned {
    std::string path;
    analysis::Finding finding;
    Nanos given_up_at = 0;
  };

  void take_counter_samples(const CaptureStatus& capture);
  void note_counter_finding(TransportFindings::Update update);
  void name_late_owners();
  void log_finding(FindingLog& log, const analysis::Finding& finding, const store::Recording& recording,
                   std::shared_ptr<const host::Owner> owner = nullptr);
  std::shared_ptr<const host::Owner> owner_of(const analysis::Finding& finding) const;

  const capture::PortName name_;
  const bool live_;
  SharedState& shared_;
  LiveSettings settings_;
  store::PortJournal& journal_;
  PortPipeline pipeline_;
  CounterMonitor monitor_;
  Supervisor supervisor_;
  std::optional<CounterPoller> poller_;
  bool attached_when_sampled_ = false;

  TransportFindings transport_findings_{name_};
  std::vector<TransportFindings::Update> unlogged_;               // Findings that the counters have raised or added to.
  std::map<analysis::Kind, analysis::Finding> counter_findings_;  // The latest of each kind.
  std::array<std::uint64_t, analysis::kKindCount> counter_finding_counts_{};

  std::vector<Unowned> unowned_;
  std::uint64_t flows_started_ = 0;
  bool warned_of_tx_icrc_ = false;
  bool told_of_overload_ = false;
};

}  // namespace rocesniff::pipeline
