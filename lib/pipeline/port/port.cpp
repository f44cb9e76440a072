#include "rocesniff/pipeline/port/port.h"

#include "rocesniff/base/log.h"
#include "rocesniff/pipeline/port/incident_context.h"

namespace rocesniff::pipeline {

SharedState::SharedState(const Options& options)
    : store(options.store),
      budget(std::make_shared<analysis::Budget>(options.max_flows, options.max_series)),
      limit(options.packet_limit) {}

Port::Port(PortPlan plan, const Options& options, std::optional<Pause> pause, SharedState& shared,
           ThreadPool& thread_pool)
    : name_(plan.name),
      shared_(shared),
      journal_(shared.store.add_port(name_.device, name_.port, plan.kind != PortPlan::Kind::kFile, plan.link)),
      pipeline_(thread_pool.workers(),
                {.tracker = analysis::Tracker(options.settings.analysis, shared.budget),
                 .journal = journal_,
                 .limit = shared.limit,
                 .news = shared.news,
                 .live = plan.kind != PortPlan::Kind::kFile,
                 .screen_tx_icrc = plan.kind == PortPlan::Kind::kVerbs && !options.sources.check_tx_icrc}) {
  const bool live = plan.kind != PortPlan::Kind::kFile;
  thread_pool.add(pipeline_, cpus_near(plan.location.sysfs_path));
  supervisor_.emplace(std::move(plan), pipeline_, options, pause, shared.news);
  if (live) watch_.emplace(name_, pipeline_, *supervisor_, shared.owners, shared.budget, options.settings);
}

void Port::set_settings(const LiveSettings& settings) {
  supervisor_->set_settings(settings);
  if (watch_) watch_->set_settings(settings);
  pipeline_.call(
      [&settings](AnalysisStage& analysis_stage) { analysis_stage.tracker().set_settings(settings.analysis); });
}

void Port::stop_watching() { watch_.reset(); }

void Port::collect_findings(FindingLog& log) {
  name_late_owners();
  if (watch_) {
    facts_ = watch_->facts();
    for (const analysis::Finding& finding : watch_->take_findings()) {
      log_finding(log, finding, shared_.store.record(name_.device, name_.port, finding));
    }
  }
  Ring<RecordedFinding>& findings = pipeline_.analysis_stage.findings();
  for (std::size_t left = findings.read_available(); left > 0; --left) {
    findings.consume_one([&](const RecordedFinding& each) { log_finding(log, each.finding, each.recording); });
  }
}

void Port::log_finding(FindingLog& log, const analysis::Finding& finding, const store::Recording& recording) {
  const std::shared_ptr<const host::Owner> owner = owner_of(finding);
  if (recording.outcome == store::Recording::Outcome::kOpened) {
    shared_.store.describe(recording.path, incident_context(owner.get(), *facts_.counters, facts_.coverage));
    constexpr Nanos kWaitForOwner = 30 * kSecond;  // A few of the routine looks of QpOwners.
    if (!owner && watch_) unowned_.push_back({recording.path, finding, steady_now() + kWaitForOwner});
  }
  log.add({.device = name_.device, .port = name_.port, .finding = finding, .incident = recording.path, .owner = owner},
          steady_now());
}

void Port::name_late_owners() {
  std::erase_if(unowned_, [this](const Unowned& incident) {
    const std::shared_ptr<const host::Owner> owner = owner_of(incident.finding);
    if (owner) shared_.store.describe(incident.path, incident_owner(*owner));
    return owner || steady_now() >= incident.given_up_at;
  });
}

std::shared_ptr<const host::Owner> Port::owner_of(const analysis::Finding& finding) const {
  const std::shared_ptr<const host::OwnerTable> owners = shared_.owners.table();
  for (const analysis::ConnectionRef& ends : finding.connections) {
    const wire::Direction direction = supervisor_->direction(ends.a.address, ends.b.address);
    if (direction == wire::Direction::kUnknown) continue;
    const bool a_is_local = direction == wire::Direction::kTx;
    const host::OwnedQp* qp =
        find_owner(*owners, name_.device, name_.port, a_is_local ? ends.a : ends.b, a_is_local ? ends.b : ends.a);
    if (qp != nullptr) return qp->owner;
  }
  return nullptr;
}

PortStatus Port::status() {
  // The state comes first: whoever sees that a port has ended must also see its last packet.
  const CaptureStatus capture = supervisor_->status();
  pipeline_.analysis_stage.views().refresh();
  const PortView& view = pipeline_.analysis_stage.views().current();

  auto traffic = std::make_shared<analysis::Snapshot>(view.traffic);
  analysis::Totals& totals = traffic->totals;
  for (std::size_t kind = 0; kind < analysis::kKindCount; ++kind) totals.findings[kind] += facts_.findings[kind];
  for (const analysis::Finding& finding : facts_.active_findings) {
    traffic->active_findings.push_back({finding.id, finding.kind, finding.severity, {}});
  }

  const std::uint64_t flows_started = totals.flows + totals.evictions;
  if (std::exchange(flows_started_, flows_started) < flows_started && capture.live) shared_.owners.hurry();
  if (view.tx_icrc_unchecked && !std::exchange(warned_of_tx_icrc_, true)) {
    log::warn(
        "{}: this card's copies of transmitted frames cannot be checked: every ICRC is wrong, while received ones are "
        "right. They count as unchecked. This says nothing about the frames on the wire",
        name_.to_string());
  }
  return {.device = name_.device,
          .port = name_.port,
          .capture = capture,
          .traffic = std::move(traffic),
          .counters = facts_.counters,
          .addresses = view.addresses,
          .coverage = facts_.coverage,
          .overall_coverage = facts_.overall_coverage,
          .partial = facts_.coverage.partial() || facts_.dropping,
          .writes = view.writes,
          .guard_trips = facts_.guard_trips,
          .tx_icrc_unchecked = view.tx_icrc_unchecked};
}

}  // namespace rocesniff::pipeline
