#include "rocesniff/store/recorder/document.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "rocesniff/base/json.h"
#include "rocesniff/base/system.h"
#include "rocesniff/json/finding.h"
#include "rocesniff/store/incident.h"

namespace rocesniff::store {
namespace {

nlohmann::json common_keys(const FileName& name, const Contents::Span& span, const PortJournalState& port_state) {
  nlohmann::json document = nlohmann::json::object();
  document["version"] = kIncidentVersion;
  document["file"] = name.to_string();
  document["host"] = host_name();
  document["device"] = name.device;
  document["port"] = name.port;
  document["opened"] = format_time(name.time);
  document["packets"] = span.packets;
  document["first_time"] = time_or_null(span.first_time);
  document["last_time"] = time_or_null(span.last_time);
  for (const char* key : {"finding", "process", "counters"}) document[key] = nullptr;
  for (const char* key : {"findings", "connections"}) document[key] = nlohmann::json::array();
  // The counts are of the whole port, so they hold only where the file has the whole port's packets.
  const Nanos counted_from = span.journal_time != 0 ? span.journal_time : std::numeric_limits<Nanos>::max();
  add_notes(document, port_state.gaps->recent(span.first_time, span.last_time, counted_from));
  return document;
}

std::string document_text(const nlohmann::json& document) { return dump(document, 1) + "\n"; }

}  // namespace

std::string incident_document(const PendingIncident& pending, const Contents::Span& span) {
  std::vector<analysis::Finding> findings = pending.findings;
  std::stable_sort(findings.begin(), findings.end(), [](const auto& a, const auto& b) { return worse(a, b); });
  nlohmann::json document = common_keys(pending.name, span, *pending.port_state);
  document["kind"] = name(findings[0].kind);
  document["time"] = format_time(findings[0].first_time);
  document["finding"] = to_json(findings[0]);
  for (const analysis::Finding& finding : findings) document["findings"].push_back(to_json(finding));
  for (const analysis::ConnectionRef& connection : pending.connections) {
    document["connections"].push_back({{"a", to_json(connection.a)}, {"b", to_json(connection.b)}});
  }
  document["first_of_storm"] = pending.first_of_storm;
  document["skipped_findings"] = pending.skipped_findings;
  return document_text(document);
}

std::string snapshot_document(const FileName& name, const Contents::Span& span, const PortJournalState& port_state,
                              const SnapshotRequest& request) {
  nlohmann::json document = common_keys(name, span, port_state);
  document["kind"] = kSnapshotLabel;
  document["time"] = format_time(name.time);
  document["journal_time"] = time_or_null(span.whole_time);
  document["note"] = request.note;
  if (!request.job.empty()) document["process"]["job"] = request.job;
  return document_text(document);
}

std::string with_description(const std::string& document, const std::string& description) {
  auto merged = nlohmann::json::parse(document, nullptr, false);
  const auto added = nlohmann::json::parse(description, nullptr, false);
  if (!merged.is_object() || !added.is_object()) return document;
  merged.update(added);
  return document_text(merged);
}

}  // namespace rocesniff::store
