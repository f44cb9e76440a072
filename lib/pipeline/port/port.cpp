#include "rocesniff/pipeline/port/port.h"

#include "rocesniff/base/log.h"
#include "rocesniff/pipeline/port/incident_context.h"
#include "rocesniff/pipeline/threads.h"

namespace rocesniff::pipeline {
namespace {

// Whoever asks for whole frames, for one file or for a count would rather have windows with nothing left out.
bool wants_every_packet(const Options& options) {
  const capture::VerbsOptions& verbs = options.sources.verbs;
  return verbs.mode == capture::Mode::kFull || options.store.snaplen || options.packet_limit != 0 ||
         options.store.output == store::Output::kSingleFile;
}

}  // namespace

SharedState::SharedState(const Options& options)
    : store(options.store),
      budget(std::make_shared<analysis::Budget>(options.max_flows, options.max_series)),
      limit(options.packet_limit) {}

Port::Port(PortPlan plan, const Options& options, std::optional<Pause> pause, SharedState& shared, std::size_t workers)
    : name_(plan.name),
      live_(plan.kind != PortPlan::Kind::kFile),
      shared_(shared),
      settings_(options.settings),
      journal_(shared.store.add_port(name_.device, name_.port, live_, plan.link)),
      pipeline_(workers,
                {.tracker = analysis::Tracker(options.settings.analysis, shared.budget),
                 .journal = journal_,
                 .limit = shared.limit,
                 .news = shared.news,
                 .live = live_,
                 .screen_tx_icrc = plan.kind == PortPlan::Kind::kVerbs && !options.sources.check_tx_icrc},
                live_ && !wants_every_packet(options)),
      monitor_(name_, plan.kind == PortPlan::Kind::kVerbs, pipeline_, shared.owners, shared.budget),
      supervisor_(std::move(plan), pipeline_, options, pause, shared.news) {}

void Port::start(ThreadPool& thread_pool, bool link_up) {
  thread_pool.add(pipeline_, cpus_near(supervisor_.status().sysfs_path), link_up);
  supervisor_.start();
  if (!live_) return;
  ++shared_.polled_ports;
  poller_.emplace(name_, pipeline_, supervisor_, shared_.polled_ports, shared_.news);
}

void Port::set_settings(const LiveSettings& settings) {
  settings_ = settings;
  supervisor_.set_settings(settings);
  pipeline_.call([&settings](AnalysisStage& stage) { stage.tracker().set_settings(settings.analysis); });
}

void Port::take_counter_samples(const CaptureStatus& capture) {
  for (const CounterSample& sample : poller_->take_samples()) {
    attached_when_sampled_ = sample.capture.attached();
    for (analysis::Finding& finding : monitor_.add(sample, settings_)) {
      if (finding.kind == analysis::Kind::kTransportErrors) {
        transport_findings_.add_from_card(finding, monitor_.transport_errors(), steady_now());
      } else {
        note_counter_finding({std::move(finding)});
      }
    }
  }
  const analysis::Guard& guard = monitor_.guard();
  supervisor_.set_guarded(guard.wants_detached() ? guard.reason() : "");
  poller_->set_urgent(guard.wants_samples());
  if (std::exchange(attached_when_sampled_, capture.attached()) != capture.attached()) poller_->sample_soon();

  for (auto& update :
       transport_findings_.take(shared_.owners.table(), steady_now(), capture.state == PortState::kEnded)) {
    if (update.finding.kind == analysis::Kind::kTransportErrors) {
      note_counter_finding(std::move(update));
    } else {
      unlogged_.push_back(std::move(update));
    }
  }
}

void Port::note_counter_finding(TransportFindings::Update update) {
  const analysis::Finding& finding = update.finding;
  if (std::exchange(counter_findings_[finding.kind], finding).id != finding.id) {
    ++counter_finding_counts_[analysis::index(finding.kind)];
  }
  unlogged_.push_back(std::move(update));
}

void Port::collect_findings(FindingLog& log) {
  name_late_owners();
  for (const auto& [finding, owner] : std::exchange(unlogged_, {})) {
    // A finding from the packets already has its incident.
    const bool from_counters =
        counter_findings_.contains(finding.kind) && counter_findings_[finding.kind].id == finding.id;
    log_finding(log, finding,
                from_counters ? shared_.store.record(name_.device, name_.port, finding) : store::Recording{}, owner);
  }
  Ring<RecordedFinding>& findings = pipeline_.analysis_stage.findings();
  for (std::size_t left = findings.read_available(); left > 0; --left) {
    findings.consume_one([&](const RecordedFinding& each) {
      log_finding(log, transport_findings_.add_from_packets(each.finding), each.recording);
    });
  }
}

void Port::log_finding(FindingLog& log, const analysis::Finding& finding, const store::Recording& recording,
                       std::shared_ptr<const host::Owner> owner) {
  if (!owner) owner = owner_of(finding);
  if (recording.outcome == store::Recording::Outcome::kOpened) {
    PortStatus now;
    monitor_.describe(now);
    shared_.store.describe(recording.path, incident_context(owner.get(), *now.counters, now.coverage));
    constexpr Nanos kWaitForOwner = 30 * kSecond;  // A few of the routine listings of QpOwners.
    if (!owner && live_) unowned_.push_back({recording.path, finding, steady_now() + kWaitForOwner});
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
    const wire::Direction direction = supervisor_.direction(ends.a.address, ends.b.address);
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
  const CaptureStatus capture = supervisor_.status();
  pipeline_.analysis_stage.views().refresh();
  const PortView& view = pipeline_.analysis_stage.views().current();

  if (poller_) take_counter_samples(capture);
  if (capture.state == PortState::kEnded && !shared_.limit.reached())
    monitor_.finish(view.traffic.totals.packets_by_direction);

  auto traffic = std::make_shared<analysis::Snapshot>(view.traffic);
  analysis::Totals& totals = traffic->totals;
  for (const auto& [kind, finding] : counter_findings_) {
    totals.findings[analysis::index(kind)] += counter_finding_counts_[analysis::index(kind)];
    if (finding.active) traffic->active_findings.push_back({finding.id, kind, finding.severity, {}});
  }

  const std::uint64_t flows_started = totals.flows + totals.evictions;
  if (std::exchange(flows_started_, flows_started) < flows_started && capture.live) shared_.owners.list_soon();
  if (view.evidence_only && !std::exchange(told_of_overload_, true)) {
    log::info(
        "{}: overloaded. The packets that it sees are still followed, but ICRCs are not checked, and files and "
        "incidents leave out healthy connections' data and ACKs. A larger --cpu-budget keeps more",
        name_.to_string());
  }
  if (view.tx_icrc_unchecked && !std::exchange(warned_of_tx_icrc_, true)) {
    log::warn(
        "{}: this card's copies of transmitted frames cannot be checked: every ICRC is wrong, while received ones are "
        "right. They count as unchecked. This says nothing about the frames on the wire",
        name_.to_string());
  }
  PortStatus status{.device = name_.device,
                    .port = name_.port,
                    .capture = capture,
                    .traffic = std::move(traffic),
                    .addresses = view.addresses,
                    .writes = view.writes,
                    .tx_icrc_unchecked = view.tx_icrc_unchecked,
                    .evidence_only = view.evidence_only};
  monitor_.describe(status);
  return status;
}

}  // namespace rocesniff::pipeline
