#include "explain/evidence.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "explain/json_fields.h"
#include "explain/matching.h"
#include "explain/ruling_out.h"
#include "inputs.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/client.h"
#include "rocesniff/store/incident.h"

namespace rocesniff::tool {
namespace {

using nlohmann::json;
using report::member;

constexpr std::size_t kMostConnections = 1000;
constexpr std::size_t kMostConnectionsListed = 8;

// A finding that got worse has several incidents. The daemon's own form of it wins, and then the latest saved.
void add_saved_findings(const std::string& dir, json& findings) {
  std::vector<store::Incident> incidents = store::list_incidents(dir);
  std::reverse(incidents.begin(), incidents.end());
  for (const store::Incident& incident : incidents) {
    const json document = json::parse(incident.json, nullptr, false);
    for (json finding : member(document, "findings")) {
      // Each run of the daemon uses the same ids again.
      const auto is_same = [&](const json& known) {
        return member(known, "id") == member(finding, "id") &&
               (member(known, "first_time") == member(finding, "first_time") ||
                string_at(known, "incident").ends_with(incident.name.to_string()));
      };
      if (!finding.is_object()) continue;
      if (const auto known = std::find_if(findings.begin(), findings.end(), is_same); known != findings.end()) {
        if (member(*known, "incident").is_null()) (*known)["incident"] = incident.pcap_path;
        continue;
      }
      for (const char* key : {"device", "port", "process"}) finding[key] = member(document, key);
      finding["incident"] = incident.pcap_path;
      finding["active"] = nullptr;
      findings.push_back(std::move(finding));
    }
  }
}

// The daemon's filter is loose, so its answer is checked again.
json named_connections(const Clues& clues, const std::string& control, bool& more) {
  const std::vector<wire::Address>& peers = clues.peers.empty() ? clues.tcp_peers : clues.peers;
  std::vector<std::string> filters;
  if (clues.qps.empty()) {
    for (const wire::Address& peer : peers) filters.push_back(peer.to_string());
  } else {
    filters.push_back(std::to_string(clues.qps.front()));
  }
  json named = json::array();
  for (const std::string& filter : filters) {
    const json answer =
        serve::ask_daemon(control, {{"command", "connections"}, {"filter", filter}, {"limit", kMostConnections}});
    more |= member(answer, "matched") > kMostConnections;
    for (const json& connection : member(answer, "connections")) {
      if (is_named_connection(clues, connection)) named.push_back(connection);
    }
  }
  return named;
}

// Sets "ruled_out" and "notes", for when no finding fits.
void weigh_absence(const Question& question, const HostEvidence& evidence, Nanos now, json& answer) {
  std::vector<std::string> notes = doubts(question.clues, question.cause_period(), evidence, now);
  const json at_any_time = matching_findings(question.clues, {}, evidence.findings, now);
  if (!at_any_time.empty() && at_any_time.front()["match"] == "address") {
    notes.push_back(fmt::format(
        "That connection had {} at {}, too far from the line's time to be its cause. If the log is in another time "
        "zone, give --at.",
        string_at(at_any_time.front(), "kind"), string_at(at_any_time.front(), "first_time")));
  }
  if (notes.empty()) {
    answer["ruled_out"].push_back(fmt::format(
        "Its packets were all seen, and neither they nor the port show trouble. Since {}, that rules out lost packets, "
        "a silent peer, refused requests and missing receives on that connection.",
        string_at(evidence.status, "started")));
  } else {
    notes.emplace_back("So nothing is ruled out.");
  }
  notes.emplace_back("A job's ranks fail one after another: give the whole log, or ask every host with --prometheus.");
  answer["notes"] = notes;
}

}  // namespace

json clues_json(const Question& question) {
  const Clues& clues = question.clues;
  const auto texts = [](const std::vector<wire::Address>& addresses) {
    json list = json::array();
    for (const wire::Address& address : addresses) list.push_back(address.to_string());
    return list;
  };
  const Failure* failure = clues.failure;
  return {{"peers", texts(clues.peers)},
          {"locals", texts(clues.locals)},
          {"tcp_peers", texts(clues.tcp_peers)},
          {"qps", clues.qps},
          {"pids", clues.pids},
          {"devices", clues.devices},
          {"host", report::or_null(clues.host)},
          {"status", failure != nullptr && failure->status != 0 ? json(failure->status) : json()},
          {"meaning", failure != nullptr ? json(failure->meaning) : json()},
          {"time", time_json(question.time)},
          {"line", report::or_null(question.line)},
          {"line_number", question.line_number != 0 ? json(question.line_number) : json()},
          {"file", report::or_null(question.file)}};
}

json explain_on_host(const Question& question, const std::string& control, const std::string& dir) {
  const Nanos now = system_now();
  json status, connections = json::array(), findings = json::array();
  bool more_connections = false;
  std::string no_daemon;
  try {
    status = serve::ask_daemon(control, {{"command", "status"}});
    findings = serve::ask_daemon(control, {{"command", "findings"}})["findings"];
    connections = named_connections(question.clues, control, more_connections);
  } catch (const serve::NoDaemon& error) {
    no_daemon = error.what();
    status = nullptr;
  }
  try {
    const bool daemons_own = dir.empty() && !status.is_null();
    const std::string folder = daemons_own ? string_at(member(status, "disk"), "folder") : daemon_folder(dir);
    if (!folder.empty()) add_saved_findings(folder, findings);
  } catch (const Error& error) {
    if (status.is_null()) throw Error(no_daemon + "\n" + error.what());
    log::warn("saved incidents were not searched: {}", error.what());
  }

  json answer = {{"clues", clues_json(question)},
                 {"daemon", !status.is_null()},
                 {"findings", matching_findings(question.clues, question.cause_period(), findings, now)},
                 {"ruled_out", json::array()},
                 {"notes", json::array()}};
  if (answer["findings"].empty())
    weigh_absence(question, {status, findings, connections, more_connections}, now, answer);
  if (connections.size() > kMostConnectionsListed) {
    connections.erase(connections.begin() + kMostConnectionsListed, connections.end());
  }
  answer["connections"] = std::move(connections);
  return answer;
}

}  // namespace rocesniff::tool
