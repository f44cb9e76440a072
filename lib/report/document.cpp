// The report for scripts.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "rocesniff/report/json.h"
#include "rocesniff/report/report.h"
#include "rocesniff/report/wording.h"

namespace rocesniff::report {
namespace {

// Items are turned into text one at a time, since a tree of 100,000 connections would take a gigabyte.
template <typename Items, typename ToJson>
void append_array(std::string& text, std::string_view key, const Items& items, const ToJson& item_json) {
  text += fmt::format(",\n \"{}\": [", key);
  const char* separator = "\n  ";
  for (const auto& item : items) text += std::exchange(separator, ",\n  ") + dump(item_json(item));
  text += items.empty() ? "]" : "\n ]";
}

nlohmann::json node_json(const wire::AddressBook& book, const wire::Address& node) {
  nlohmann::json addresses = nlohmann::json::array();
  for (const wire::KnownAddress& known : book.addresses(node)) {
    addresses.push_back({{"address", known.ip.to_string()}, {"learned_from", wire::learned_from_name(known.source)}});
  }
  return {{"node", node.to_string()}, {"addresses", addresses}};
}

}  // namespace

std::string to_json_text(const Report& report) {
  const auto time = [&report](Nanos value) {
    return report.totals.packets > 0 ? nlohmann::json(format_time(value)) : nullptr;
  };
  const analysis::Verdict verdict = report.verdict();
  const std::pair<const char*, nlohmann::json> members[] = {
      {"verdict", name(verdict.result())},
      {"summary", summary(report)},
      {"not_judged", not_judged_json(verdict)},
      {"inputs", report.inputs},
      {"warnings", report.warnings},
      {"thinned", report.thinned},
      {"first_time", time(report.totals.first_time)},
      {"last_time", time(report.totals.last_time)},
      {"totals", to_json(report.totals)},
      {"connections_left_out", report.connections_left_out},
  };
  std::string text;
  for (const auto& [key, value] : members)
    text += fmt::format("{}\"{}\": {}", text.empty() ? "{" : ",\n ", key, dump(value));
  append_array(text, "findings", report.findings, [&report](const analysis::Finding& finding) {
    nlohmann::json item = to_json(finding);
    if (const std::optional<std::size_t> place = report.connection_of(finding)) item["connection"] = *place;
    nlohmann::json& places = item["frames_in_files"] = nlohmann::json::array();
    for (const std::uint64_t frame : finding.frames) {
      if (const auto place = report.frame_index.find(frame))
        places.push_back({{"file", place->file}, {"frame", place->frame}});
    }
    return item;
  });
  append_array(text, "connections", report.connections,
               [](const analysis::Connection& connection) { return to_json(connection); });
  append_array(text, "incidents", report.incidents, [](const SavedIncident& incident) {
    return nlohmann::json{{"path", incident.path},
                          {"kind", incident.kind},
                          {"severity", name(incident.severity)},
                          {"time", format_time(incident.time)}};
  });
  append_array(text, "nodes", report.addresses.nodes(),
               [&report](const wire::Address& node) { return node_json(report.addresses, node); });
  return text + "}\n";
}

}  // namespace rocesniff::report
