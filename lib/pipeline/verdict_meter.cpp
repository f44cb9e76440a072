#include "rocesniff/pipeline/verdict_meter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rocesniff::pipeline {
namespace {

// Coverage is a ratio of two counts that are not read at the same instant, so one that is nearly whole proves no loss.
std::uint64_t missed_by_coverage(std::optional<std::uint64_t> from, std::optional<std::uint64_t> to,
                                 std::optional<double> coverage) {
  if (!from || !to || *to < *from || coverage.value_or(1) >= Coverage::kNearlyWhole) return 0;
  return std::llround(static_cast<double>(*to - *from) * (1 - coverage.value_or(1)));
}

bool is_detached(const CaptureStatus& capture) {
  // A port waits with no reason only while it is first opened.
  return capture.paused() || (capture.state == PortState::kWaiting && !capture.reason.empty());
}

}  // namespace

void VerdictMeter::judge(PortStatus& port, const std::shared_ptr<const FindingList>& findings, Nanos steady_time,
                         Nanos system_time) {
  using Reason = analysis::Verdict::Reason;
  const CaptureStatus& capture = port.capture;
  const Reading now{steady_time, port.traffic, port.counters->rdma_packets_received(),
                    port.counters->rdma_packets_sent(),
                    capture.dropped_is_upper_bound ? 0 : capture.dropped.value_or(0)};
  for (Reading* reading : {&first_, &window_.front()}) {
    if (!reading->port_rx) reading->port_rx = now.port_rx;
    if (!reading->port_tx) reading->port_tx = now.port_tx;
  }
  if (steady_time - window_.back().time >= kSecond) window_.push_back(now);
  while (window_.size() > 1 && steady_time - window_[1].time >= kWindow) window_.pop_front();
  if (is_detached(capture)) last_detached_ = steady_time;
  if (std::exchange(findings_read_, findings) != findings) {
    for (const auto& logged : *findings) {
      if (logged->device == port.device && logged->port == port.port) {
        worst_ever_ = std::max(worst_ever_, logged->finding.severity);
      }
    }
  }

  port.overall_verdict = verdict_since(first_, now, port.overall_coverage, capture.state);
  port.overall_verdict.add(worst_ever_);
  // A file has no present: its verdict is about all of it.
  port.verdict =
      capture.live ? verdict_since(window_.front(), now, port.coverage, capture.state) : port.overall_verdict;
  for (const analysis::ActiveFinding& finding : port.traffic->active_findings) port.verdict.add(finding.severity);

  if (is_detached(capture) || port.verdict.has(Reason::kMissed) || port.verdict.has(Reason::kUntracked)) {
    whole_since_.reset();
  } else if (!whole_since_) {
    whole_since_ = system_time;
  }
  port.whole_since = whole_since_;
}

analysis::Verdict VerdictMeter::verdict_since(const Reading& from, const Reading& now, const Coverage& coverage,
                                              PortState state) const {
  using Reason = analysis::Verdict::Reason;
  const std::uint64_t uncovered = missed_by_coverage(from.port_rx, now.port_rx, coverage.own_rx) +
                                  missed_by_coverage(from.port_tx, now.port_tx, coverage.own_tx);
  const std::uint64_t missed = std::max(uncovered, now.dropped - std::min(from.dropped, now.dropped));
  const bool detached = last_detached_ >= from.time;
  auto verdict = analysis::Verdict::between(from.traffic->totals, now.traffic->totals, detached ? 0 : missed);
  if (detached) verdict.add(Reason::kNotCapturing, now.port_rx ? std::optional(missed) : std::nullopt);
  verdict.add(Reason::kOtherFunctions, coverage.other_functions);
  // A card's spare port is always down, and that is no reason for doubt.
  if (state == PortState::kLinkDown && now.traffic->totals.packets > 0) verdict.add(Reason::kLinkDown, std::nullopt);
  return verdict;
}

}  // namespace rocesniff::pipeline
