#include "explain/ruling_out.h"

#include <fmt/format.h>

#include <algorithm>

#include "explain/json_fields.h"
#include "explain/matching.h"

namespace rocesniff::tool {
namespace {

using nlohmann::json;
using report::member;

bool is_same_port(const json& a, const json& b) {
  return member(a, "device") == member(b, "device") && member(a, "port") == member(b, "port");
}

bool has_any(const json& object, std::initializer_list<const char*> counts) {
  return std::any_of(counts.begin(), counts.end(), [&](const char* key) { return member(object, key) > 0; });
}

std::string doubt_about_identity(const Clues& clues, const HostEvidence& evidence) {
  const json& ports = member(evidence.status, "ports");
  if (std::none_of(ports.begin(), ports.end(), [&](const json& port) { return is_on_named_device(clues, port); })) {
    return "The daemon does not watch that device. Is the line from this host?";
  }
  if (clues.failure != nullptr && !clues.failure->sent_packets) return "That QP sent no packet to judge.";
  if (clues.peers.empty() && clues.qps.empty()) {
    return clues.tcp_peers.empty() ? "The line names no connection."
                                   : "The line's peer may be a management address, not the RoCE one. Paste a line with "
                                     "GIDs or a QP number.";
  }
  if (evidence.connections.empty()) {
    return "The daemon knows no such connection: the line may be from another host or from before its start, or no "
           "packet left this one.";
  }
  return evidence.more_connections ? "The line fits too many connections to check. Give a QP number." : "";
}

std::string doubt_about_connection(const json& connection, const Period& period) {
  const std::string transport = string_at(connection, "transport");
  if ((transport != "RC" && transport != "XRC") || !member(connection, "not_judged").is_null() ||
      member(connection, "paired_by") == "none") {
    return "The connection's requests and answers were not both followed.";
  }
  if (member(connection, "state") == "stalled" || member(connection, "state") == "failed" ||
      has_any(connection, {"resent", "seq_naks", "rnr_naks", "fatal_naks", "timeouts", "icrc_bad"})) {
    return "The connection had resends or NAKs, although no finding came of them at that time.";
  }
  if (has_any(connection, {"uncaptured"})) return "Some of the connection's packets were not captured.";
  const bool seen =
      period.overlaps(time_at(connection, "first_time").value_or(0), time_at(connection, "last_time").value_or(0));
  return seen ? "" : "The connection was not seen at the time of the line.";
}

// `period` is the part of the connection's life that matters.
std::string doubt_about_port(const json& port, const Period& period, const HostEvidence& evidence, Nanos now) {
  const Nanos started = time_at(evidence.status, "started").value_or(0);
  const std::string name = string_at(port, "name");
  const bool live = member(port, "live") == true;
  const std::optional<Nanos> whole_since = time_at(port, "whole_since");
  if (live && member(port, "state") != "capturing") {
    return fmt::format("{} is not capturing ({}).", name, string_at(port, "state"));
  }
  if (!whole_since || (live && *whole_since > std::max(period.from.value_or(0), started)))
    return name + " missed part of its traffic at that time.";
  for (const json& finding : evidence.findings) {
    if (is_same_port(finding, port) && member(finding, "severity") == "error" && went_on_in(period, finding, now)) {
      const std::string peer = string_at(finding, "peer");
      return fmt::format("{} had {}{} at that time, which may have brought this job down too.", name,
                         string_at(finding, "kind"), peer.empty() ? "" : " with " + peer);
    }
  }
  if (!live) return "";
  const json& errors = member(port, "card_errors");
  if (errors.is_null()) return name + " has no error counters to check the packets against.";
  for (const json& each : member(errors, "periods")) {
    if (period.overlaps(time_at(each, "from").value_or(0), time_at(each, "to").value_or(now))) {
      return name + ": the card's own counters show timeouts or failed requests at that time.";
    }
  }
  // They are read about once a second.
  const bool read = time_at(errors, "to") >= std::min(period.to.value_or(now), now) - 5 * kSecond;
  return read ? "" : name + ": the card's error counters were not read at that time.";
}

}  // namespace

std::vector<std::string> doubts(const Clues& clues, const Period& period, const HostEvidence& evidence, Nanos now) {
  if (evidence.status.is_null()) return {"No daemon is running, so only saved incidents were searched."};
  std::vector<std::string> found;
  const auto add = [&found](std::string doubt) {
    if (!doubt.empty() && std::count(found.begin(), found.end(), doubt) == 0) found.push_back(std::move(doubt));
  };
  add(doubt_about_identity(clues, evidence));
  if (member(evidence.status, "responsive") == false) add("The daemon is stuck.");
  if (period.to > now + 2 * kMinute) add("The line's time is still to come.");
  for (const json& connection : evidence.connections) {
    add(doubt_about_connection(connection, period));
    const Period life{std::max(period.from.value_or(0), time_at(connection, "first_time").value_or(0)), period.to};
    for (const json& port : member(evidence.status, "ports")) {
      if (is_same_port(port, connection)) add(doubt_about_port(port, life, evidence, now));
    }
  }
  return found;
}

}  // namespace rocesniff::tool
