#include "saved_findings.h"

#include <algorithm>
#include <filesystem>

namespace rocesniff::tool {

void add_saved_finding(const store::Incident& incident, const analysis::Settings& settings, report::Report& report) {
  const std::optional<analysis::Kind> kind = analysis::parse_kind(incident.kind);
  if (!kind || incident.json.empty() || settings.muted(*kind, incident.peer)) return;
  std::vector<analysis::Finding>& findings = report.findings;
  if (std::any_of(findings.begin(), findings.end(),
                  [&](const auto& other) { return other.kind == *kind && other.severity >= incident.severity; })) {
    return;
  }
  std::uint64_t last_id = 0;
  for (const analysis::Finding& other : findings) last_id = std::max(last_id, other.id);
  findings.push_back(
      {.id = last_id + 1,
       .kind = *kind,
       .severity = incident.severity,
       .active = false,
       .peer = incident.peer,
       .first_time = incident.time,
       .last_time = incident.time,
       .summary = incident.summary.empty() ? "The daemon raised " + incident.kind + "." : incident.summary,
       .advice = "The daemon saw this, but its files cannot show it. See " + incident.json_path});
  std::stable_sort(findings.begin(), findings.end(), [](const auto& a, const auto& b) { return worse(a, b); });
}

void add_saved_findings(const std::string& path, const analysis::Settings& settings, report::Report& report) {
  std::error_code absent;
  if (path.ends_with(".pcap") && std::filesystem::is_regular_file(path, absent))
    add_saved_finding(store::read_incident(path), settings, report);
  if (!std::filesystem::is_directory(store::incident_folder(path), absent)) return;
  for (const store::Incident& each : store::list_incidents(path)) {
    report.incidents.push_back({each.pcap_path, each.kind, each.severity, each.time});
    if (each.last_time >= report.totals.first_time && each.time <= report.totals.last_time)
      add_saved_finding(each, settings, report);
  }
}

}  // namespace rocesniff::tool
