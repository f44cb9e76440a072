#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "rocesniff/base/error.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/api/ends.h"
#include "rocesniff/serve/api/filter.h"
#include "rocesniff/serve/api/views.h"

namespace rocesniff::serve {
namespace {

using analysis::Connection;
using analysis::Finding;
using analysis::Severity;
using nlohmann::json;
using pipeline::LoggedFinding;

constexpr Nanos kRecentFor = kHour;
constexpr std::size_t kMostProcessNames = 16;
constexpr std::size_t kMostFindingsOfOne = 20;

Severity parse_severity(const std::string& text) {
  for (const Severity severity : {Severity::kInfo, Severity::kWarning, Severity::kError}) {
    if (name(severity) == text) return severity;
  }
  throw UsageError(fmt::format("'{}' is not a severity. Try info, warning or error.", text));
}

bool is_recent_problem(const Finding& finding, Nanos now) {
  return finding.severity > Severity::kInfo && (finding.active || now - finding.last_time < kRecentFor);
}

// Active problems, then those of the last hour, then active notes, then the rest.
void sort_by_urgency(std::vector<const LoggedFinding*>& findings, Nanos now) {
  const auto tier = [now](const Finding& finding) {
    return std::pair(!is_recent_problem(finding, now), !finding.active);
  };
  std::stable_sort(findings.begin(), findings.end(), [&tier](const LoggedFinding* a, const LoggedFinding* b) {
    return tier(a->finding) != tier(b->finding) ? tier(a->finding) < tier(b->finding) : worse(a->finding, b->finding);
  });
}

bool is_on(const LoggedFinding& logged, const pipeline::PortStatus& port) {
  return logged.device == port.device && logged.port == port.port;
}

bool lists_all(const Finding& finding) { return finding.connection_count <= finding.connections.size(); }

// Whether a connection's own counts show what this kind of finding is about.
bool shows_signs_of(analysis::Kind kind, const Connection& connection) {
  using analysis::Kind;
  using analysis::Traffic;
  const auto any = [&connection](auto... fields) { return (... || (connection.total(fields) > 0)); };
  switch (kind) {
    case Kind::kIncast:
    case Kind::kCongestion:
    case Kind::kCeWithoutCnp:
    case Kind::kSenderSetsCe: return any(&Traffic::ce, &Traffic::cnp);
    case Kind::kIcrcErrors:
    case Kind::kHeadersRewritten: return any(&Traffic::icrc_errors);
    case Kind::kReceiverNotReady: return any(&Traffic::rnr_naks);
    case Kind::kRemoteError: return any(&Traffic::fatal_naks);
    case Kind::kReordering: return any(&Traffic::reordered);
    case Kind::kCaptureGap: return any(&Traffic::uncaptured);
    case Kind::kSlowPeer:
    case Kind::kWrongTrafficClass:
    case Kind::kQosMismatch:
    case Kind::kSinglePath: return true;
    default: return any(&Traffic::resent, &Traffic::seq_naks, &Traffic::timeouts, &Traffic::stalled);
  }
}

// A finding lists only its first connections. The others are known by their peer, their time and their counts.
bool touches(const Finding& finding, const Connection& connection) {
  const auto is_it = [&connection](const analysis::ConnectionRef& ref) { return ref.id == connection.id; };
  if (std::any_of(finding.connections.begin(), finding.connections.end(), is_it)) return true;
  if (lists_all(finding) || connection.first_time > finding.last_time || connection.last_time < finding.first_time)
    return false;
  if (finding.peer && connection.a.address != *finding.peer && connection.b.address != *finding.peer) return false;
  return shows_signs_of(finding.kind, connection);
}

// A finding, with the processes that hold its connections.
struct OwnedFinding {
  const LoggedFinding* logged;
  std::map<std::string, const host::Owner*> owners;  // By name.

  explicit OwnedFinding(const LoggedFinding* finding) : logged(finding) { add(finding->owner.get()); }
  void add(const host::Owner* owner) {
    if (owner != nullptr && owners.size() < kMostProcessNames) owners.emplace(owner->to_string(), owner);
  }
};

// A finding records only its first process, so the others are looked up among the tracked connections.
void find_other_owners(pipeline::Controller& controller, const pipeline::Status& status,
                       std::vector<OwnedFinding>& findings) {
  std::multimap<wire::Address, OwnedFinding*> by_peer;
  for (OwnedFinding& each : findings) {
    const Finding& finding = each.logged->finding;
    if (finding.connection_count > 1 && finding.peer) by_peer.emplace(*finding.peer, &each);
  }
  if (by_peer.empty() || status.owners->all().empty() || !status.responsive) return;
  controller.visit_connections([&](std::size_t index, std::span<const Connection> connections) {
    if (index >= status.ports.size()) return;
    const pipeline::PortStatus& port = status.ports[index];
    for (const Connection& connection : connections) {
      for (const wire::Address& end : {connection.a.address, connection.b.address}) {
        for (auto [at, last] = by_peer.equal_range(end); at != last; ++at) {
          OwnedFinding& each = *at->second;
          if (!is_on(*each.logged, port) || !touches(each.logged->finding, connection)) continue;
          if (const host::OwnedQp* qp = pipeline::find_owner(*status.owners, port, connection))
            each.add(qp->owner.get());
        }
      }
    }
  });
}

bool finding_matches(const Filter& filter, const OwnedFinding& found) {
  if (filter.empty()) return true;
  const LoggedFinding& logged = *found.logged;
  std::vector<analysis::Endpoint> ends;
  if (logged.finding.peer) ends.push_back({*logged.finding.peer});
  for (const analysis::ConnectionRef& ref : logged.finding.connections) ends.insert(ends.end(), {ref.a, ref.b});
  const std::string port = port_name(logged.device, logged.port);
  const auto matches = [&](const host::Owner* owner) {
    return filter.matches(ends, owner, {name(logged.finding.kind), name(logged.finding.severity), port});
  };
  return matches(nullptr) ||
         std::any_of(found.owners.begin(), found.owners.end(), [&](const auto& each) { return matches(each.second); });
}

json finding_json(const OwnedFinding& found, Nanos now) {
  const LoggedFinding& logged = *found.logged;
  json out = report::to_json(logged.finding);
  out["sequence"] = logged.sequence;
  out["device"] = logged.device;
  out["port"] = logged.port;
  out["recent_problem"] = is_recent_problem(logged.finding, now);
  out["incident"] = report::or_null(logged.incident);
  out["process"] = process_json(logged.owner.get());
  json& processes = out["processes"] = json::array();
  for (const auto& entry : found.owners) processes.push_back(entry.first);
  for (std::size_t i = 0; i < logged.finding.connections.size(); ++i) {
    const analysis::ConnectionRef& ref = logged.finding.connections[i];
    json& affected = out["affected"][i];
    affected["key"] = ref.id == 0 ? json() : json(connection_key(logged.device, logged.port, ref.id));
    affected["ends"] = Ends{port_name(logged.device, logged.port), ref.a, ref.b}.to_string();
  }
  return out;
}

}  // namespace

json findings_of(const pipeline::Status& status, const pipeline::PortStatus& port, const Connection& connection) {
  std::vector<const LoggedFinding*> chosen;
  for (const auto& logged : *status.findings) {
    const Finding& finding = logged->finding;
    const bool of_the_port = finding.active && !finding.peer && finding.connection_count == 0;
    if (is_on(*logged, port) && (of_the_port || touches(finding, connection))) chosen.push_back(logged.get());
  }
  sort_by_urgency(chosen, status.time);
  chosen.resize(std::min(chosen.size(), kMostFindingsOfOne));
  const host::OwnedQp* qp = pipeline::find_owner(*status.owners, port, connection);
  json out = json::array();
  for (const LoggedFinding* logged : chosen) {
    OwnedFinding found(logged);
    if (qp != nullptr) found.add(qp->owner.get());
    out.push_back(finding_json(found, status.time));
  }
  return out;
}

json findings_view(pipeline::Controller& controller, const Arguments& arguments) {
  arguments.allow_only({"filter", "severity", "active", "after", "limit"});
  const std::shared_ptr<const pipeline::Status> status = controller.status();
  const Filter filter(arguments.text("filter"));
  const Severity least = parse_severity(arguments.text("severity", "info"));
  const bool only_active = arguments.flag("active");
  const std::uint64_t after = arguments.number("after", 0);
  const std::size_t limit = arguments.number("limit", status->findings->size());

  std::vector<const LoggedFinding*> candidates;
  for (const auto& logged : *status->findings) {
    if (logged->sequence <= after || logged->finding.severity < least) continue;
    if (logged->finding.active || !only_active) candidates.push_back(logged.get());
  }
  if (!arguments.has("after")) sort_by_urgency(candidates, status->time);
  const std::size_t unfiltered = candidates.size();
  if (filter.empty()) candidates.resize(std::min(unfiltered, limit));
  std::vector<OwnedFinding> chosen(candidates.begin(), candidates.end());
  find_other_owners(controller, *status, chosen);
  std::erase_if(chosen, [&filter](const OwnedFinding& each) { return !finding_matches(filter, each); });

  json out = json::object();
  out["started"] = format_time(status->started);
  out["sequence"] = status->findings->empty() ? 0 : status->findings->back()->sequence;
  out["partial"] = status->partial();
  out["matched"] = filter.empty() ? unfiltered : chosen.size();
  json& findings = out["findings"] = json::array();
  for (const OwnedFinding& each : std::span(chosen).first(std::min(chosen.size(), limit))) {
    findings.push_back(finding_json(each, status->time));
  }
  return out;
}

}  // namespace rocesniff::serve
