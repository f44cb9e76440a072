#include "rocesniff/store/incident.h"

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/report/json.h"

namespace rocesniff::store {
namespace {

using report::member;

constexpr std::string_view kPcapSuffix = ".pcap";
constexpr std::string_view kJsonSuffix = ".json";

// Anyone may have edited these files, so a missing key or one of the wrong type is simply not known.
std::string text_in(const nlohmann::json& value) {
  if (value.is_number_unsigned()) return std::to_string(value.get<std::uint64_t>());
  return value.is_string() ? value.get<std::string>() : std::string();
}

std::optional<std::uint64_t> number_in(const nlohmann::json& value) {
  return value.is_number_unsigned() ? std::optional(value.get<std::uint64_t>()) : std::nullopt;
}

Nanos time_in(const nlohmann::json& value, Nanos otherwise = 0) {
  try {
    return value.is_string() ? parse_time(text_in(value), 0) : otherwise;
  } catch (const UsageError&) {
    return otherwise;
  }
}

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
  if (incident.job.empty()) incident.job = text_in(member(process, "pod"));
  incident.first_of_storm = member(document, "first_of_storm") == true;
  incident.packets = number_in(member(document, "packets")).value_or(0);
  incident.time = time_in(member(document, "time"), incident.time);
  incident.first_time = time_in(member(document, "first_time"));
  incident.last_time = time_in(member(document, "last_time"));
}

Incident load_incident(const std::string& pcap_path, const FileName& name, std::uint64_t pcap_size) {
  Incident incident{.pcap_path = pcap_path, .json_path = json_path_of(pcap_path), .name = name, .kind = name.label};
  incident.time = name.time;
  std::string text = read_file(incident.json_path).value_or("");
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

std::vector<Incident> list_incidents(const std::string& dir) {
  std::error_code error;
  const bool has_folder = std::filesystem::exists(incident_folder(dir), error);
  std::vector<Incident> incidents;
  for (const ListedFile& file : list_files(has_folder ? incident_folder(dir) : dir)) {
    if (!file.name.label.empty() && !file.name.open)
      incidents.push_back(load_incident(file.path, file.name, file.size));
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
