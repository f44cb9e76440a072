#include "rocesniff/store/recorder/gate.h"

#include <algorithm>

#include "rocesniff/base/units.h"

namespace rocesniff::store {
namespace {

constexpr double kIncidentsAtOnce = 16;
constexpr double kIncidentsPerSecond = 1.0 / 60;
constexpr std::size_t kDossierMemory = 64 * kMiB;
constexpr std::size_t kMostVerdicts = 16'384;

}  // namespace

Gate::Gate(Intake& intake, const Lane& lane)
    : intake_(intake), lane_(lane), allowances_(2 * analysis::kKindCount, {kIncidentsPerSecond, kIncidentsAtOnce}) {}

std::optional<Recording> Gate::settled(const analysis::Finding& finding) const {
  const auto found = verdicts_.find(finding.id);
  const bool saved = found != verdicts_.end() && !found->second.path.empty();
  // One that was skipped gets another chance only while it lasts: later, its packets are gone.
  const bool needless = finding.severity == analysis::Severity::kInfo || (found != verdicts_.end() && !finding.active);
  if (!saved) return needless ? std::optional(Recording{}) : std::nullopt;
  const Verdict& verdict = found->second;
  if (!needless && (finding.kind != verdict.kind || finding.severity > verdict.severity)) return std::nullopt;
  return Recording{Recording::Outcome::kMerged, verdict.path};
}

std::shared_ptr<Dossier> Gate::open(const analysis::Finding& finding, Nanos now) {
  const bool error = finding.severity == analysis::Severity::kError;
  TokenBucket& allowance = allowances_[2 * index(finding.kind) + (error ? 1 : 0)];
  allowance.refill(now);
  const bool first = allowance.fullness() >= 1;
  const std::size_t limit = intake_.dossier_limit;
  const std::size_t places = std::min(Intake::kMostDossiers, kDossierMemory / limit);
  // The last quarter is kept for the first of each storm.
  if (++intake_.dossiers > (first ? places : places - places / 4) || !allowance.take(1)) {
    --intake_.dossiers;
    return nullptr;
  }

  last_name_time_ = std::max(system_now(), last_name_time_ + kMicrosecond);
  const FileName file{lane_.device, lane_.port, last_name_time_, std::string(name(finding.kind))};
  auto dossier = std::make_shared<Dossier>(Dossier{.name = file,
                                                   .path = intake_.folder + "/" + file.to_string(),
                                                   .lane = &lane_,
                                                   .findings = {finding},
                                                   .first_of_storm = first,
                                                   .limit = limit,
                                                   .packets = Excerpt(limit)});
  remember(finding, dossier->path);
  return dossier;
}

Recording Gate::merge(const analysis::Finding& finding, Dossier& dossier) {
  const auto same = [&finding](const analysis::Finding& other) { return other.id == finding.id; };
  const auto known = std::find_if(dossier.findings.begin(), dossier.findings.end(), same);
  if (known != dossier.findings.end()) {
    *known = finding;
  } else {
    dossier.findings.push_back(finding);
    ++intake_.merged;
  }
  remember(finding, dossier.path);
  return {Recording::Outcome::kMerged, dossier.path};
}

Recording Gate::skip(const analysis::Finding& finding) {
  if (const auto found = verdicts_.find(finding.id); found != verdicts_.end()) {
    const std::string& earlier = found->second.path;
    return {earlier.empty() ? Recording::Outcome::kSkipped : Recording::Outcome::kMerged, earlier};
  }
  ++skipped_;
  ++intake_.skipped;
  remember(finding, {});
  return {Recording::Outcome::kSkipped, {}};
}

void Gate::remember(const analysis::Finding& finding, const std::string& path) {
  if (verdicts_.size() >= kMostVerdicts) verdicts_.erase(verdicts_.begin());
  verdicts_.insert_or_assign(finding.id, Verdict{finding.kind, finding.severity, path});
}

}  // namespace rocesniff::store
