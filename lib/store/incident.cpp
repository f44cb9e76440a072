#include "rocesniff/store/incident.h"

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/json.h"
#include "rocesniff/store/folder.h"

namespace rocesniff::store {
namespace {

constexpr std::string_view kPcapSuffix = ".pcap";
constexpr std::string_view kJsonSuffix = ".json";

void read_document(const nlohmann::json& document, Incident& incident) {
  const nlohmann::json& finding = member(document, "finding");
  const nlohmann::json& process = member(document, "process");
  for (const auto severity : {analysis::Severity::kWarning, analysis::Severity::kError}) {
    if (text_in(member(finding, "severity")) == name(severity)) incident.severity = severity;
  }
  for (const nlohmann::json& each : member(document, "findings")) {
    if (const auto id = number_in(member(each, "id"))) incident.finding_ids.push_back(*id);
  }
  for (const nlohmann::json& each : member(document, "connections")) {
    const nlohmann::json& a = member(each, "a");
    const nlohmann::json& b = member(each, "b");
    incident.connections.push_back({wire::Address::parse(text_in(member(a, "address"))),
                                    wire::Address::parse(text_in(member(b, "address"))), number_in(member(a, "qp")),
                                    number_in(member(b, "qp"))});
  }
  incident.kind = finding.is_object() ? text_in(member(finding, "kind")) : incident.kind;
  incident.summary = text_in(finding.is_object() ? member(finding, "summary") : member(document, "note"));
  incident.peer = wire::Address::parse(text_in(member(finding, "peer")));
  incident.process = text_in(member(process, "command"));
  incident.job = text_in(member(process, "job"));
  incident.pod_uid = text_in(member(process, "pod"));
  const std::string pod = text_in(member(process, "pod_name"));
  if (incident.job.empty())
    incident.job = pod.empty() ? incident.pod_uid : text_in(member(process, "pod_namespace")) + "/" + pod;
  incident.first_of_storm = member(document, "first_of_storm") == true;
  incident.packets = number_in(member(document, "packets")).value_or(0);
  incident.time = time_in(member(document, "time"), incident.time);
  incident.first_time = time_in(member(document, "first_time"));
  incident.last_time = time_in(member(document, "last_time"));
}

Incident load_incident(const std::string& pcap_path, const FileName& name, std::uint64_t pcap_size) {
  Incident incident{.pcap_path = pcap_path, .json_path = json_path_of(pcap_path), .name = name, .kind = name.label};
  incident.time = name.time;
  std::optional<std::string> saved = read_file(incident.json_path);
  if (!saved) incident.draft = (saved = read_file(draft_path_of(pcap_path))).has_value();
  if (!saved) saved = read_file(incident.json_path);  // It may have been finished just now.
  std::string text = saved.value_or("");
  incident.size = pcap_size + text.size();
  const auto document = nlohmann::json::parse(text, nullptr, false);
  if (!document.is_object()) return incident;
  incident.json = std::move(text);
  read_document(document, incident);
  return incident;
}

std::string with_suffix(const std::string& path, std::string_view from, std::string_view to) {
  return path.ends_with(from) ? path.substr(0, path.size() - from.size()).append(to) : path;
}

}  // namespace

std::string incident_folder(const std::string& dir) { return (std::filesystem::path(dir) / "incidents").string(); }

std::string json_path_of(const std::string& pcap_path) { return with_suffix(pcap_path, kPcapSuffix, kJsonSuffix); }

std::string draft_path_of(const std::string& pcap_path) { return json_path_of(pcap_path) + ".draft"; }

std::vector<Incident> list_incidents(const std::string& dir) {
  std::error_code error;
  const std::string folder = std::filesystem::exists(incident_folder(dir), error) ? incident_folder(dir) : dir;
  const bool daemon_runs = folder_in_use(folder + "/..");
  std::vector<Incident> incidents;
  for (const ListedFile& file : list_files(folder)) {
    if (file.name.label.empty() || file.name.open) continue;
    Incident incident = load_incident(file.path, file.name, file.size);
    if (!incident.draft || !daemon_runs) incidents.push_back(std::move(incident));
  }
  return incidents;
}

Incident read_incident(const std::string& path) {
  const std::filesystem::path pcap = with_suffix(path, kJsonSuffix, kPcapSuffix);
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(pcap, error);
  if (error) {
    throw Error(
        fmt::format("cannot read {}: {}. `rocesniff incidents` lists what is saved", pcap.string(), error.message()));
  }
  return load_incident(pcap, FileName::parse(pcap.filename().string()).value_or(FileName{}), size);
}

}  // namespace rocesniff::store
