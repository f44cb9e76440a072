#include "explain/matching.h"

#include <algorithm>

#include "explain/json_fields.h"
#include "rocesniff/storage/protocol.h"

namespace rocesniff::tool {
namespace {

using nlohmann::json;
using report::member;

// How surely a finding belongs to the line; the surest last.
enum class Match { kNone, kGuess, kPort, kProcess, kAddress };
constexpr const char* kMatchNames[] = {"none", "guess", "port", "process", "address"};

// Without a time in the line, an older finding needs more than a guess.
constexpr Nanos kOldestGuess = 24 * kHour;

template <typename T, typename U>
bool among(const std::vector<T>& clues, const U& value) {
  return std::any_of(clues.begin(), clues.end(), [&value](const T& clue) { return value == clue; });
}

bool has_address(const json& connection, const std::vector<wire::Address>& addresses) {
  const auto at = [&](const char* end) { return wire::Address::parse(string_at(member(connection, end), "address")); };
  return among(addresses, at("a")) || among(addresses, at("b"));
}

// `far` is the remote address, if that is known. Every card counts its QPs from the same numbers, so the line's own QP
// must not be taken for a peer's.
bool has_qps(const Clues& clues, const json& connection, const json& far) {
  int found = 0;
  int known = 0;
  for (const char* key : {"a", "b"}) {
    const json& end = member(connection, key);
    const json& qp = member(end, "qp");
    const bool wrong_end = clues.local_qp && qp == *clues.local_qp && member(end, "address") == far &&
                           clues.peers.empty() && clues.qps.size() == 1;
    known += qp.is_number() ? 1 : 0;
    found += among(clues.qps, qp) && !wrong_end ? 1 : 0;
  }
  return found > 0 && (clues.qps.size() != 2 || found == known);
}

bool has_addresses(const Clues& clues, const json& connection) {
  return (clues.peers.empty() || has_address(connection, clues.peers)) &&
         (clues.locals.empty() || has_address(connection, clues.locals));
}

bool explains_failure(const Clues& clues, const json& finding) {
  if (clues.failure == nullptr) return false;
  const std::optional<analysis::Kind> kind = analysis::parse_kind(string_at(finding, "kind"));
  return std::find(clues.failure->causes.begin(), clues.failure->causes.end(), kind) != clues.failure->causes.end();
}

bool is_of_storage_driver(const Clues& clues, const json& finding) {
  const storage::Protocol* owner = storage::protocol_named(string_at(member(finding, "process"), "module"));
  return !clues.storage.empty() && ((owner != nullptr && owner->name == clues.storage) ||
                                    lowercase(string_at(finding, "summary")).find(clues.storage) != std::string::npos);
}

// Also sets the finding's "connection".
Match match_of(const Clues& clues, json& finding) {
  const json affected = member(finding, "affected");
  const std::string kind = string_at(finding, "kind");
  const bool on_device = is_on_named_device(clues, finding);
  const bool possible = on_device && (clues.failure == nullptr || explains_failure(clues, finding));
  finding["connection"] = affected.is_array() && !affected.empty() ? affected.front() : json();
  if (finding["connection"].is_null()) return possible ? Match::kPort : Match::kNone;
  if (clues.failure != nullptr && !clues.failure->sent_packets) return Match::kNone;
  const json& command = member(finding, "command");
  if (command.is_object() && !clues.storage.empty()) {
    const json& queue = member(command, "queue");
    const bool other_queue = clues.queue && queue.is_number() && queue != *clues.queue && member(finding, "count") == 1;
    if (other_queue || string_at(command, "protocol") != clues.storage) return Match::kNone;
  }

  // A finding lists only the first of many connections to its peer, and a failed set-up may have no QP.
  const bool lists_all = member(finding, "connection_count") == affected.size() && !kind.starts_with("connect_");
  // In these the peer is the end that did not answer, so it is not the one that logs an error.
  const json far = kind == "peer_silent" || kind == "never_answered" ? member(finding, "peer") : json(false);
  for (const bool needs_qp : {true, lists_all}) {
    for (const json& connection : affected) {
      const bool by_qp = has_qps(clues, connection, far);
      const bool by_address = !clues.peers.empty() || has_address(connection, clues.tcp_peers);
      if (!has_addresses(clues, connection) || (needs_qp && !clues.qps.empty() && !by_qp)) continue;
      if (by_address ? !on_device && clues.locals.empty() && clues.peers.empty() : !by_qp || !on_device) continue;
      finding["connection"] = connection;
      return Match::kAddress;
    }
  }

  const auto has_local = [&](const json& connection) { return has_addresses(clues, connection); };
  if (!clues.peers.empty() || (!clues.qps.empty() && lists_all) || !on_device ||
      (lists_all && std::none_of(affected.begin(), affected.end(), has_local))) {
    return Match::kNone;
  }
  const json& process = member(finding, "process");
  if (among(clues.pids, member(process, "pid")) || is_of_storage_driver(clues, finding)) return Match::kProcess;
  return possible ? Match::kGuess : Match::kNone;
}

}  // namespace

bool is_named_connection(const Clues& clues, const json& connection) {
  const std::string local = string_at(connection, "local");
  const json far = local.empty() ? json(false) : member(member(connection, local == "a" ? "b" : "a"), "address");
  const bool by_address = !clues.peers.empty() || has_address(connection, clues.tcp_peers);
  if (!has_addresses(clues, connection)) return false;
  if (clues.qps.empty()) return by_address;
  return has_qps(clues, connection, far) && (by_address || is_on_named_device(clues, connection));
}

bool is_on_named_device(const Clues& clues, const json& object) {
  return clues.devices.empty() || among(clues.devices, string_at(object, "device"));
}

bool went_on_in(const Period& period, const json& finding, Nanos now) {
  const Nanos first = time_at(finding, "first_time").value_or(0);
  const Nanos last = time_at(finding, "last_time").value_or(first);
  return period.overlaps(first, member(finding, "active") == true ? std::max(last, now) : last);
}

json matching_findings(const Clues& clues, const Period& period, json findings, Nanos now) {
  using Rank = std::tuple<Match, bool, bool, bool, bool, std::string>;
  std::vector<std::pair<Rank, json>> ranked;
  for (json& finding : findings) {
    if (member(finding, "severity") == "info" || !went_on_in(period, finding, now)) continue;
    const Match match = match_of(clues, finding);
    const bool recent = period.from || period.to || went_on_in({.from = now - kOldestGuess}, finding, now);
    if (match == Match::kNone || (match != Match::kAddress && !recent)) continue;
    finding["match"] = kMatchNames[static_cast<int>(match)];
    finding["explains_error"] = clues.failure != nullptr ? json(explains_failure(clues, finding)) : json();
    // The card's own count of errors is a symptom of whatever the packets show, so it ranks below a guess.
    const bool symptom = member(finding, "kind") == "transport_errors";
    ranked.emplace_back(Rank{symptom ? Match::kGuess : match, recent, explains_failure(clues, finding), !symptom,
                             member(finding, "severity") == "error", string_at(finding, "last_time")},
                        finding);
  }
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
  json matches = json::array();
  for (const auto& [rank, finding] : ranked) {
    if (std::get<Match>(rank) != Match::kGuess || std::get<Match>(ranked.front().first) <= Match::kPort) {
      matches.push_back(finding);
    }
  }
  return matches;
}

}  // namespace rocesniff::tool
