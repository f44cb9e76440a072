#include "rocesniff/pipeline/port/counter_monitor.h"

#include <algorithm>

#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/pipeline/port_sample.h"

namespace rocesniff::pipeline {
namespace {

constexpr Nanos kFavouredFor = 30 * kSecond;
constexpr Nanos kDroppingFor = 5 * kSecond;

// Rises while any of the card's connections is in trouble.
std::uint64_t sum_of_errors(const host::CounterReading& reading) {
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
    if (!qp.alive || !qp.remote_qp || qp.device != port.device || qp.port != port.port) continue;
    const storage::Protocol* protocol = qp.owner ? storage::protocol_named(qp.owner->module) : nullptr;
    qps.push_back({qp.qp, *qp.remote_qp, protocol != nullptr ? protocol->name : ""});
  }
  return qps;
}

}  // namespace

CounterMonitor::CounterMonitor(capture::PortName name, bool uses_queue, PortPipeline& pipeline, host::QpOwners& owners,
                               std::shared_ptr<analysis::Budget> budget)
    : name_(std::move(name)),
      uses_queue_(uses_queue),
      pipeline_(pipeline),
      owners_(owners),
      health_(std::move(budget)) {}

std::vector<analysis::Finding> CounterMonitor::add(const CounterSample& sample, const LiveSettings& settings) {
  const host::CounterReading& reading = *sample.reading;
  if (!sample.capture.sysfs_path.empty()) owners_.add_device(name_.device);
  measure_coverage(sample);
  count_workload_drops(sample);
  favour_if_troubled(reading);
  reading_ = sample.reading;

  const analysis::PortSample port = sample_of(reading);
  analysis::PortHealth::News news = health_.observe(port, sample.system_time, settings.analysis);
  tell_tracker(std::move(news.outages));
  if (news.transport_errors.any()) owners_.list_soon();  // A failed QP is soon destroyed.
  if (reading.find("local_ack_timeout_err") || news.transport_errors.any()) {
    auto errors = std::make_shared<CardErrors>(*card_errors_);
    errors->add(sample.system_time, news.transport_errors);
    card_errors_ = std::move(errors);
  }

  if (!settings.guard) {
    guard_.stand_down();
  } else if (const auto line = port.complete ? guard_.observe(port, sample.capture.attached()) : std::nullopt) {
    log::warn("{}: {}", name_.to_string(), *line);
  }
  return std::move(news.findings);
}

void CounterMonitor::finish(const analysis::ByDirection& packets_seen) {
  if (coverage_.saw_nothing(packets_seen)) warn_of_seeing_nothing();
}

void CounterMonitor::describe(PortStatus& status) const {
  status.counters = reading_;
  status.card_errors = card_errors_;
  status.workload_drops = workload_drops_.total();
  status.coverage = coverage_.coverage();
  status.overall_coverage = coverage_.overall();
  status.partial = status.coverage.partial() || reading_->time < dropping_until_;
  status.guard_trips = guard_.trips();
}

void CounterMonitor::measure_coverage(const CounterSample& sample) {
  const host::CounterReading& reading = *sample.reading;
  other_functions_.add(reading, sample.packets_seen, sample.other_frames_seen);
  // The wire's counters are not in every sample, so their last rate stands for the time between.
  for (const std::size_t i : {0, 1})
    others_so_far_[i] += other_functions_.rates()[i] * to_seconds(reading.time - reading_->time);
  coverage_.add({reading.time, reading.rdma_packets_received(), reading.rdma_packets_sent(), sample.packets_seen,
                 sample.capture.up(), others_so_far_});
  if (coverage_.sees_nothing()) warn_of_seeing_nothing();
  if (other_functions_.any() && !std::exchange(warned_of_other_functions_, true)) {
    log::warn("{}: {}. They count as not covered", name_.to_string(), other_functions_.describe());
  }
}

void CounterMonitor::warn_of_seeing_nothing() {
  if (std::exchange(warned_of_seeing_nothing_, true)) return;
  log::warn(
      "{}: the port's counters show RDMA traffic, but the sniffer sees none. It may use another member of a bond or "
      "another UDP port, or never leave the card. Run: rocesniff doctor {}",
      name_.to_string(), shell_quoted(name_.device));
}

void CounterMonitor::count_workload_drops(const CounterSample& sample) {
  const CaptureStatus& capture = sample.capture;
  const Nanos now = sample.reading->time;
  if (!capture.dropped_is_upper_bound && capture.dropped > own_drops_) {
    own_drops_ = capture.dropped.value_or(0);
    dropping_until_ = now + kDroppingFor;
  }
  const std::optional<std::uint64_t> port_drops = sample.reading->find("out_of_buffer");
  if (!port_drops) return;
  workload_drops_.add({.time = now,
                       .port_drops = *port_drops,
                       .own_drops = uses_queue_ ? own_drops_ : 0,
                       .own_drops_time = capture.attached() ? capture.serviced_at : now,
                       .shares_counter = uses_queue_ && capture.dropped_is_upper_bound,
                       .capture_gaps = sample.capture_gaps});
}

void CounterMonitor::tell_tracker(std::vector<analysis::PortOutage> outages) {
  std::shared_ptr<const host::OwnerTable> owners = owners_.table();
  std::shared_ptr<std::vector<analysis::HostQp>> qps;
  if (owners != told_owners_) qps = std::make_shared<std::vector<analysis::HostQp>>(connected_qps(*owners, name_));
  const bool posted =
      pipeline_.post([coverage = coverage_.coverage(), outages = std::move(outages), qps](AnalysisStage& stage) {
        analysis::Tracker& tracker = stage.tracker();
        tracker.set_coverage(coverage.own_rx, coverage.own_tx);
        for (const analysis::PortOutage& outage : outages) tracker.note_outage(outage);
        if (qps) tracker.set_host_qps(std::move(*qps));
      });
  if (posted) told_owners_ = std::move(owners);
}

void CounterMonitor::favour_if_troubled(const host::CounterReading& reading) {
  if (reading.values.empty()) return;
  const std::uint64_t errors = sum_of_errors(reading);
  if (errors > errors_.value_or(errors)) favoured_until_ = reading.time + kFavouredFor;
  errors_ = errors;
  pipeline_.favoured.store(reading.time < favoured_until_, std::memory_order_relaxed);
}

}  // namespace rocesniff::pipeline
