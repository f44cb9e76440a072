#include "rocesniff/json/finding.h"

#include <nlohmann/json.hpp>

#include "rocesniff/base/json.h"

namespace rocesniff::analysis {

using nlohmann::json;

namespace {

json command_json(const std::optional<storage::Exchange>& exchange) {
  if (!exchange) return nullptr;
  const storage::Status status = exchange->status.value_or(storage::Status{});
  return {{"protocol", exchange->protocol},
          {"target", exchange->target_address.to_string()},
          {"operation", exchange->command.name.empty() ? json() : json(exchange->command.name)},
          {"kind", name(exchange->command.kind)},
          {"id", exchange->id},
          {"queue", exchange->queue ? json(*exchange->queue) : json()},
          {"bytes", exchange->command.bytes},
          {"status", exchange->status ? json(status.code) : json()},
          {"status_name", status.name.empty() ? json() : json(status.name)},
          {"seconds",
           {{"network", to_seconds(exchange->network)},
            {"transfer", to_seconds(exchange->transfer)},
            {"target", to_seconds(exchange->target)}}}};
}

}  // namespace

json to_json(const Endpoint& endpoint) {
  return {{"address", endpoint.address.to_string()}, {"qp", endpoint.qp ? json(*endpoint.qp) : json()}};
}

json to_json(const Finding& finding) {
  json out = json::object();
  out["id"] = finding.id;
  out["kind"] = name(finding.kind);
  out["severity"] = name(finding.severity);
  out["active"] = finding.active;
  out["peer"] = finding.peer ? json(finding.peer->to_string()) : json();
  out["connection"] = nullptr;
  out["connection_count"] = finding.connection_count;
  json& affected = out["affected"] = json::array();
  for (const ConnectionRef& ref : finding.connections) {
    affected.push_back({{"id", ref.id != 0 ? json(ref.id) : json()}, {"a", to_json(ref.a)}, {"b", to_json(ref.b)}});
  }
  out["count"] = finding.count;
  out["first_time"] = time_or_null(finding.first_time);
  out["last_time"] = time_or_null(finding.last_time);
  out["time_cost_seconds"] = to_seconds(finding.time_cost);
  out["frames"] = finding.frames;
  out["where"] = finding.where ? json(name(*finding.where)) : json();
  out["command"] = command_json(finding.command);
  out["summary"] = finding.summary;
  out["advice"] = finding.advice;
  return out;
}

}  // namespace rocesniff::analysis
