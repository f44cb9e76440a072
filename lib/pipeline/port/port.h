#pragma once

#include <memory>
#include <optional>

#include "rocesniff/pipeline/finding_log.h"
#include "rocesniff/pipeline/path/thread_pool.h"
#include "rocesniff/pipeline/port/supervisor.h"
#include "rocesniff/pipeline/port/watch.h"

namespace rocesniff::pipeline {

// What all ports share.
struct SharedState {
  explicit SharedState(const Options& options);

  store::Store store;
  std::shared_ptr<analysis::Budget> budget;
  PacketLimit limit;
  host::QpOwners owners;
  Wakeup news;  // Wakes the thread that makes the status.
};

// One port with its pipeline and its two threads. The first group of methods belongs to the thread that makes the
// status.
class Port {
 public:
  Port(PortPlan plan, const Options& options, std::optional<Pause> pause, SharedState& shared, ThreadPool& thread_pool);

  void collect_findings(FindingLog& log);
  PortStatus status();
  // Once the supervisor has ended, and before the thread pool does.
  void stop_watching();

  const capture::PortName& name() const { return name_; }
  PortPipeline& pipeline() { return pipeline_; }
  Supervisor& supervisor() { return *supervisor_; }
  store::PortJournal& journal() { return journal_; }
  void set_settings(const LiveSettings& settings);

 private:
  // An incident whose QP the kernel had not been asked about yet.
  struct Unowned {
    std::string path;
    analysis::Finding finding;
    Nanos given_up_at = 0;
  };

  void name_late_owners();
  void log_finding(FindingLog& log, const analysis::Finding& finding, const store::Recording& recording);
  std::shared_ptr<const host::Owner> owner_of(const analysis::Finding& finding) const;

  const capture::PortName name_;
  SharedState& shared_;
  store::PortJournal& journal_;
  PortPipeline pipeline_;
  std::optional<Supervisor> supervisor_;
  std::optional<CounterWatch> watch_;  // A file has none.
  CounterWatch::Facts facts_;
  std::vector<Unowned> unowned_;
  std::uint64_t flows_started_ = 0;
  bool warned_of_tx_icrc_ = false;
};

}  // namespace rocesniff::pipeline
