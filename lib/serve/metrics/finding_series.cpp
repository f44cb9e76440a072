#include "rocesniff/serve/metrics/finding_series.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "rocesniff/base/text.h"
#include "rocesniff/serve/workload.h"

namespace rocesniff::serve {
namespace {

constexpr std::size_t kMostActiveSeries = 32;  // For each port.

void add_active(analysis::Severity least, const PortView& p, Series& out) {
  // Where there is no room for all, the worst keep their peers.
  std::vector<analysis::ActiveFinding> findings = p.status.traffic->active_findings;
  std::sort(findings.begin(), findings.end(), [](const auto& a, const auto& b) {
    return std::tie(b.severity, a.kind, a.id) < std::tie(a.severity, b.kind, b.id);
  });
  std::map<std::pair<analysis::Kind, std::string>, int> counts;
  for (const analysis::ActiveFinding& finding : findings) {
    if (finding.severity < least) break;
    std::pair key(finding.kind, finding.peer == wire::Address{} ? "" : finding.peer.to_string());
    if (counts.size() >= kMostActiveSeries && !counts.contains(key)) key.second = "other";
    ++counts[key];
  }
  for (const auto& [key, count] : counts) out.add({name(key.first), key.second}, count);
}

}  // namespace

void add_active_findings(const PortView& p, Series& out) { add_active(analysis::Severity::kInfo, p, out); }
void add_active_warnings(const PortView& p, Series& out) { add_active(analysis::Severity::kWarning, p, out); }

// One series for each of the worst active problems. Those that agree in every label share the earliest start.
void add_finding_start_times(const PortView& p, Series& out) {
  std::vector<const pipeline::LoggedFinding*> problems;
  for (const auto& logged : *p.daemon.findings) {
    if (logged->device != p.status.device || logged->port != p.status.port) continue;
    if (logged->finding.active && logged->finding.severity > analysis::Severity::kInfo)
      problems.push_back(logged.get());
  }
  std::sort(problems.begin(), problems.end(), [](const auto* a, const auto* b) {
    return std::tie(b->finding.severity, a->finding.kind, a->finding.id) <
           std::tie(a->finding.severity, b->finding.kind, b->finding.id);
  });
  problems.resize(std::min(problems.size(), kMostActiveSeries));
  std::map<std::array<std::string, 5>, Nanos> starts;
  for (const pipeline::LoggedFinding* logged : problems) {
    const analysis::Finding& finding = logged->finding;
    const std::array<std::string, 5> labels{std::string(name(finding.kind)), std::string(name(finding.severity)),
                                            finding.peer ? finding.peer->to_string() : "",
                                            logged->owner && p.names_processes ? workload_of(*logged->owner) : "",
                                            printable(logged->incident)};
    Nanos& start = starts.try_emplace(labels, finding.first_time).first->second;
    start = std::min(start, finding.first_time);
  }
  for (const auto& [labels, start] : starts) {
    out.add({labels[0], labels[1], labels[2], labels[3], labels[4]}, to_seconds(start));
  }
}

}  // namespace rocesniff::serve
