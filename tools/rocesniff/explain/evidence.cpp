#include "explain/evidence.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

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

// How surely a finding belongs to the line; the surest last.
enum class Fit { kNone, kGuess, kPort, kProcess, kAddress };
constexpr const char* kFitNames[] = {"none", "guess", "port", "process", "address"};

std::string string_at(const json& object, const char* key) {
  const json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

template <typename T, typename U>
bool among(const std::vector<T>& clues, const U& value) {
  return std::any_of(clues.begin(), clues.end(), [&value](const T& clue) { return value == clue; });
}

bool names_address(const json& connection, const std::vector<wire::Address>& addresses) {
  const auto at = [&](const char* end) { return wire::Address::parse(string_at(member(connection, end), "address")); };
  return among(addresses, at("a")) || among(addresses, at("b"));
}

// `whole` demands the QP as well.
bool is_connection_of(const Clues& clues, const json& connection, const std::vector<wire::Address>& peers, bool whole) {
  const bool has_qp = among(clues.qps, member(member(connection, "a"), "qp")) ||
                      among(clues.qps, member(member(connection, "b"), "qp"));
  if (peers.empty() && !has_qp) return false;
  return (peers.empty() || names_address(connection, peers)) && (clues.qps.empty() || has_qp || !whole) &&
         (clues.locals.empty() || names_address(connection, clues.locals));
}

bool explains_status(const Clues& clues, const json& finding) {
  if (clues.status == nullptr) return false;
  const std::optional<analysis::Kind> kind = analysis::parse_kind(string_at(finding, "kind"));
  return std::find(clues.status->causes.begin(), clues.status->causes.end(), kind) != clues.status->causes.end();
}

Fit fit_of(const Clues& clues, json& finding) {
  const json& affected = member(finding, "affected");
  // A finding lists only the first of many connections to its peer, and a failed set-up may have no QP.
  const bool lists_all =
      member(finding, "connection_count") == affected.size() && !string_at(finding, "kind").starts_with("connect_");
  const std::vector<wire::Address>& peers = clues.peers.empty() ? clues.tcp_peers : clues.peers;
  for (const bool whole : {true, lists_all}) {
    for (const json& connection : affected) {
      if (!is_connection_of(clues, connection, peers, whole) &&
          !is_connection_of(clues, connection, clues.peers, whole))
        continue;
      finding["connection"] = json(connection);
      return Fit::kAddress;
    }
  }
  finding["connection"] = affected.empty() ? json() : json(affected.front());

  const bool on_port = clues.devices.empty() || among(clues.devices, string_at(finding, "device"));
  if (affected.empty()) return on_port ? Fit::kPort : Fit::kNone;
  if (!clues.peers.empty() || (!clues.qps.empty() && lists_all)) return Fit::kNone;
  const json& process = member(finding, "process");
  const bool of_nvme =
      (string_at(process, "module") + lowercase(string_at(finding, "summary"))).find("nvme") != std::string::npos;
  if (among(clues.pids, member(process, "pid")) || (clues.nvme && of_nvme)) return Fit::kProcess;
  return on_port && (explains_status(clues, finding) || clues.status == nullptr) ? Fit::kGuess : Fit::kNone;
}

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

json matching(const Clues& clues, json findings) {
  using Rank = std::tuple<Fit, bool, bool, std::string>;
  std::vector<std::pair<Rank, json>> ranked;
  for (json& finding : findings) {
    const Fit fit = member(finding, "severity") == "info" ? Fit::kNone : fit_of(clues, finding);
    if (fit == Fit::kNone) continue;
    finding["match"] = kFitNames[static_cast<int>(fit)];
    ranked.emplace_back(Rank{fit, explains_status(clues, finding), member(finding, "severity") == "error",
                             string_at(finding, "last_time")},
                        finding);
  }
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
  json matches = json::array();
  for (const auto& [rank, finding] : ranked) {
    if (std::get<Fit>(rank) != Fit::kGuess || std::get<Fit>(ranked.front().first) <= Fit::kPort)
      matches.push_back(finding);
  }
  return matches;
}

json tracked_connections(const Clues& clues, const std::string& control) {
  const std::vector<wire::Address>& peers = clues.peers.empty() ? clues.tcp_peers : clues.peers;
  if (peers.empty() && clues.qps.empty()) return nullptr;
  std::string filter = clues.qps.empty() ? "" : std::to_string(clues.qps.front());
  if (!peers.empty()) filter += " " + peers.front().to_string();
  return serve::ask_daemon(control, {{"command", "connections"}, {"filter", filter}, {"limit", 8}})["connections"];
}

// What the lack of a finding is worth.
std::vector<std::string> ruled_out(const Clues& clues, const json& status, const json& connections) {
  if (status.is_null()) {
    return {
        "No daemon is running, so only saved incidents were searched. If it was not running at the time either, this "
        "rules out nothing."};
  }
  std::vector<std::string> lines, whole;
  for (const json& port : status["ports"]) {
    const std::string name = port["name"];
    if (!clues.devices.empty() && !among(clues.devices, port["device"])) continue;
    if (port["state"] != "capturing" && port["state"] != "ended") {
      lines.push_back(
          fmt::format("{} is not capturing ({}), so nothing is ruled out there.", name, string_at(port, "state")));
    } else if (port["partial"] == true || port["dropped"]["source"] > 0 || port["reopens"] > 0) {
      lines.push_back(fmt::format("{} missed part of its traffic, so a short fault there is not ruled out.", name));
    } else {
      whole.push_back(name);
    }
  }
  if (whole.empty() && lines.empty())
    lines.emplace_back("The daemon does not watch that device, so nothing is ruled out. Is the line from this host?");
  if (!whole.empty()) {
    lines.push_back(
        fmt::format("Since {}, that rules out lost packets, a silent peer, refused requests and missing receives as "
                    "its cause on {}, unless findings of those kinds are muted.",
                    string_at(status, "started"), fmt::join(whole, ", ")));
  }
  if (connections.empty() && !connections.is_null()) {
    lines.emplace_back(clues.peers.empty() && clues.qps.empty()
                           ? "No connection has that address. NCCL's peer is often its TCP address, not the RoCE one: "
                             "paste a line with localGid and remoteGids."
                           : "The daemon knows no such connection: the line may be from another host or from before "
                             "its start, or no packet left this one.");
  }
  lines.emplace_back(
      "A job's ranks fail one after another: run this on the peer, and with the earliest error of the whole job.");
  return lines;
}

json clues_json(const Clues& clues) {
  const auto texts = [](const std::vector<wire::Address>& addresses) {
    json list = json::array();
    for (const wire::Address& address : addresses) list.push_back(address.to_string());
    return list;
  };
  const CompletionStatus* status = clues.status;
  return {{"peers", texts(clues.peers)},
          {"locals", texts(clues.locals)},
          {"tcp_peers", texts(clues.tcp_peers)},
          {"qps", clues.qps},
          {"pids", clues.pids},
          {"devices", clues.devices},
          {"status", status != nullptr && status->code != 0 ? json(status->code) : json()},
          {"meaning", status != nullptr ? json(status->meaning) : json()}};
}

}  // namespace

json explain(const Clues& clues, const std::string& control, const std::string& dir) {
  json status, connections, findings = json::array();
  std::string no_daemon;
  try {
    status = serve::ask_daemon(control, {{"command", "status"}});
    findings = serve::ask_daemon(control, {{"command", "findings"}})["findings"];
    connections = tracked_connections(clues, control);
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

  json matches = matching(clues, std::move(findings));
  return {{"clues", clues_json(clues)},
          {"daemon", !status.is_null()},
          {"connections", connections.is_null() ? json::array() : connections},
          {"ruled_out", !matches.empty() ? json::array() : json(ruled_out(clues, status, connections))},
          {"findings", std::move(matches)}};
}

}  // namespace rocesniff::tool
