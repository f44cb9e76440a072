#include "rocesniff/pipeline/port/watch.h"

#include <algorithm>

#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/pipeline/port_sample.h"

namespace rocesniff::pipeline {
namespace {

constexpr Nanos kFavouredFor = 30 * kSecond;
constexpr Nanos kDroppingFor = 5 * kSecond;

// The card's signs that one of its connections is in trouble.
std::uint64_t transport_errors(const host::CounterReading& reading) {
  static constexpr std::string_view kNames[] = {
      "local_ack_timeout_err", "packet_seq_err",   "out_of_sequence", "duplicate_request", "implied_nak_seq_err",
      "rnr_nak_retry_err",     "roce_adp_retrans", "req_cqe_error",   "resp_cqe_error",    "rx_icrc_encapsulated"};
  std::uint64_t errors = 0;
  for (const host::CounterValue& value : reading.values) {
    if (std::find(std::begin(kNames), std::end(kNames), value.info->name()) != std::end(kNames)) errors += value.total;
  }
  return errors;
}

std::vector<analysis::HostQp> connected_qps(const host::OwnerTable& owners, const capture::PortName& port) {
  std::vector<analysis::HostQp> qps;
  for (const host::OwnedQp& qp : owners.all()) {
    if (qp.alive && qp.remote_qp && qp.device == port.device && qp.port == port.port)
      qps.push_back({qp.qp, *qp.remote_qp});
  }
  return qps;
}

}  // namespace

CounterWatch::CounterWatch(capture::PortName name, PortPipeline& pipeline, Supervisor& supervisor,
                           host::QpOwners& owners, std::shared_ptr<analysis::Budget> budget, LiveSettings settings)
    : name_(std::move(name)),
      pipeline_(pipeline),
      supervisor_(supervisor),
      owners_(owners),
      health_(std::move(budget)),
      settings_(std::move(settings)),
      thread_("counters", kSecond, [this] { look(); }) {}

void CounterWatch::set_settings(const LiveSettings& settings) {
  const std::lock_guard lock(mutex_);
  settings_ = settings;
}

CounterWatch::Facts CounterWatch::facts() const {
  const std::lock_guard lock(mutex_);
  return facts_;
}

std::vector<analysis::Finding> CounterWatch::take_findings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(findings_, {});
}

void CounterWatch::look() {
  std::unique_lock lock(mutex_);
  const LiveSettings settings = settings_;
  lock.unlock();

  const CaptureStatus capture = supervisor_.status();
  if (const host::PortLocation location{capture.sysfs_path, name_.port, capture.netdev}; location != location_) {
    counters_.move_to(location_ = location);
    if (!location.sysfs_path.empty()) owners_.watch(name_.device);
  }
  auto reading = std::make_shared<const host::CounterReading>(counters_.read());
  const analysis::PortSample sample = sample_of(*reading);
  measure_coverage(*reading, capture);
  const analysis::PortHealth::News news = health_.observe(sample, system_now(), settings.analysis);
  tell_tracker(news.outages);
  favour_if_troubled(*reading);
  guard(sample, capture, settings.guard);
  const std::uint64_t lost = capture.dropped_is_upper_bound ? 0 : capture.dropped.value_or(0);
  if (std::exchange(lost_, lost) < lost) dropping_until_ = steady_now() + kDroppingFor;

  lock.lock();
  facts_.counters = std::move(reading);
  facts_.coverage = coverage_.coverage();
  facts_.overall_coverage = coverage_.overall();
  facts_.dropping = steady_now() < dropping_until_;
  facts_.guard_trips = guard_.trips();
  facts_.active_findings = health_.active();
  const std::uint64_t counted_up_to = newest_finding_;
  for (const analysis::Finding& finding : news.findings) {
    if (finding.id > counted_up_to) ++facts_.findings[analysis::index(finding.kind)];
    newest_finding_ = std::max(newest_finding_, finding.id);
    findings_.push_back(finding);
  }
}

void CounterWatch::measure_coverage(const host::CounterReading& reading, const CaptureStatus& capture) {
  analysis::ByDirection seen{};
  pipeline_.call(
      [&seen](AnalysisStage& analysis_stage) { seen = analysis_stage.tracker().totals().packets_by_direction; });
  coverage_.add({reading.rdma_packets_received(), reading.rdma_packets_sent(), seen, capture.up()});
  if (coverage_.sees_nothing() && !std::exchange(warned_of_blindness_, true)) {
    log::warn(
        "{}: the port's counters show RDMA traffic, but the sniffer sees none. It may use another member of a bond, a "
        "virtual function or another UDP port, or never leave the card. Run: rocesniff doctor {}",
        name_.to_string(), shell_quoted(name_.device));
  }
}

void CounterWatch::tell_tracker(const std::vector<analysis::PortOutage>& outages) {
  const Coverage coverage = coverage_.coverage();
  std::optional<std::vector<analysis::HostQp>> qps;
  if (auto owners = owners_.table(); owners != told_owners_) {
    qps = connected_qps(*owners, name_);
    told_owners_ = std::move(owners);
  }
  pipeline_.call([&](AnalysisStage& analysis_stage) {
    analysis::Tracker& tracker = analysis_stage.tracker();
    tracker.set_coverage(coverage.rx, coverage.tx);
    for (const analysis::PortOutage& outage : outages) tracker.note_outage(outage);
    if (qps) tracker.set_host_qps(std::move(*qps));
  });
}

void CounterWatch::favour_if_troubled(const host::CounterReading& reading) {
  if (reading.values.empty()) return;
  const std::uint64_t errors = transport_errors(reading);
  if (errors > errors_.value_or(errors)) favoured_until_ = steady_now() + kFavouredFor;
  errors_ = errors;
  pipeline_.favoured.store(steady_now() < favoured_until_, std::memory_order_relaxed);
}

void CounterWatch::guard(const analysis::PortSample& sample, const CaptureStatus& capture, bool enabled) {
  if (enabled) {
    const bool attached = capture.state == PortState::kCapturing || capture.state == PortState::kLinkDown;
    if (const std::optional<std::string> line = guard_.observe(sample, attached)) {
      log::warn("{}: {}", name_.to_string(), *line);
    }
  }
  supervisor_.set_guarded(enabled && guard_.wants_detached() ? guard_.reason() : "");
}

}  // namespace rocesniff::pipeline
