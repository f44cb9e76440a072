#include "rocesniff/store/recorder/incident_limiter.h"

#include <algorithm>

#include "rocesniff/base/units.h"

namespace rocesniff::store {
namespace {

constexpr double kIncidentsAtOnce = 16;
constexpr double kIncidentsPerSecond = 1.0 / 60;
constexpr std::size_t kPendingMemory = 64 * kMiB;
constexpr std::size_t kMostDecisions = 16'384;

}  // namespace

IncidentLimiter::IncidentLimiter(Inbox& inbox, const PortJournalState& port_state)
    : inbox_(inbox),
      port_state_(port_state),
      allowances_(2 * analysis::kKindCount, {kIncidentsPerSecond, kIncidentsAtOnce}) {}

std::optional<Recording> IncidentLimiter::settled(const analysis::Finding& finding) const {
  const auto found = decisions_.find(finding.id);
  const bool saved = found != decisions_.end() && !found->second.path.empty();
  // One that was skipped gets another chance only while it lasts: later, its packets are gone.
  const bool needless = finding.severity == analysis::Severity::kInfo || (found != decisions_.end() && !finding.active);
  if (!saved) return needless ? std::optional(Recording{}) : std::nullopt;
  const Decision& decision = found->second;
  // Warnings can spread for hours, one connection at a time.
  const std::size_t connections = finding.connections.size();
  const bool spread = connections > decision.connections &&
                      (finding.severity == analysis::Severity::kError || connections >= 2 * decision.connections);
  if (!needless && (finding.kind != decision.kind || finding.severity > decision.severity || spread))
    return std::nullopt;
  return Recording{Recording::Outcome::kMerged, decision.path};
}

std::shared_ptr<PendingIncident> IncidentLimiter::open(const analysis::Finding& finding, Nanos now) {
  const bool error = finding.severity == analysis::Severity::kError;
  TokenBucket& allowance = allowances_[2 * index(finding.kind) + (error ? 1 : 0)];
  allowance.refill(now);
  const bool first = allowance.fullness() >= 1;
  const std::size_t limit = inbox_.pending_limit;
  const std::size_t places = std::min(Inbox::kMostPending, kPendingMemory / limit);
  // The last quarter is kept for the first of each storm.
  if (++inbox_.pending_incidents > (first ? places : places - places / 4) || !allowance.take(1)) {
    --inbox_.pending_incidents;
    return nullptr;
  }

  last_name_time_ = std::max(system_now(), last_name_time_ + kMicrosecond);
  const FileName file{port_state_.device, port_state_.port, last_name_time_, std::string(name(finding.kind))};
  auto pending = std::make_shared<PendingIncident>(PendingIncident{.name = file,
                                                                   .path = inbox_.folder + "/" + file.to_string(),
                                                                   .port_state = &port_state_,
                                                                   .findings = {finding},
                                                                   .first_of_storm = first,
                                                                   .limit = limit,
                                                                   .packets = Excerpt(limit)});
  remember(finding, pending->path);
  return pending;
}

Recording IncidentLimiter::merge(const analysis::Finding& finding, PendingIncident& pending) {
  const auto same = [&finding](const analysis::Finding& other) { return other.id == finding.id; };
  const auto known = std::find_if(pending.findings.begin(), pending.findings.end(), same);
  if (known != pending.findings.end()) {
    *known = finding;
  } else {
    pending.findings.push_back(finding);
    ++inbox_.merged;
  }
  remember(finding, pending.path);
  return {Recording::Outcome::kMerged, pending.path};
}

Recording IncidentLimiter::skip(const analysis::Finding& finding) {
  if (const auto found = decisions_.find(finding.id); found != decisions_.end()) {
    const std::string& earlier = found->second.path;
    return {earlier.empty() ? Recording::Outcome::kSkipped : Recording::Outcome::kMerged, earlier};
  }
  ++skipped_;
  ++inbox_.skipped;
  remember(finding, {});
  return {Recording::Outcome::kSkipped, {}};
}

void IncidentLimiter::remember(const analysis::Finding& finding, const std::string& path) {
  if (decisions_.size() >= kMostDecisions) decisions_.erase(decisions_.begin());
  decisions_.insert_or_assign(finding.id, Decision{finding.kind, finding.severity, finding.connections.size(), path});
}

}  // namespace rocesniff::store
