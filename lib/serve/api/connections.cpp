#include <algorithm>
#include <nlohmann/json.hpp>

#include "rocesniff/report/json.h"
#include "rocesniff/serve/api/connection_query.h"
#include "rocesniff/serve/api/views.h"

namespace rocesniff::serve {
namespace {

using nlohmann::json;

void put_figures(const Figures& figures, json& out) {
  out["bytes_per_second"] = figures.bytes_per_second;
  out["bytes"] = figures.bytes;
  out["packets"] = figures.packets;
  out["ce"] = figures.ce;
  out["cnp"] = figures.cnp;
  out["resent"] = figures.resent;
  out["naks"] = figures.naks;
  out["latency_seconds"] = figures.latency.samples == 0 ? json() : json(to_seconds(figures.latency.mean()));
  out["troubled"] = figures.trouble > 0;
  out["health"] = name(figures.health);
  out["partial"] = figures.partial;
}

json group_json(const ConnectionQuery::Row& row) {
  json out = json::object();
  out["name"] = row.group;
  out["connections"] = row.figures.connections;
  put_figures(row.figures, out);
  return out;
}

json connection_json(const pipeline::Status& status, const ConnectionQuery::Row& row, bool brief) {
  const pipeline::PortStatus& port = status.ports[row.place.first];
  const host::OwnedQp* qp = pipeline::find_owner(*status.owners, port, row.connection);
  const pipeline::Sides sides(row.connection);
  json out = brief ? report::outline_json(row.connection) : report::to_json(row.connection);
  out["key"] = connection_key(port.device, port.port, row.connection.id);
  out["ends"] = Ends::of(port_name(port.device, port.port), row.connection).to_string();
  out["path"] = report::or_null(std::optional<std::uint64_t>(path_of(row.connection)));
  out["device"] = port.device;
  out["port"] = port.port;
  out["local"] = sides.known ? json(sides.near == &row.connection.a ? "a" : "b") : json();
  out["process"] = process_json(qp == nullptr ? nullptr : qp->owner.get());
  if (qp != nullptr) out["process"]["holds_qp"] = qp->alive;
  put_figures(row.figures, out);
  return out;
}

}  // namespace

json connections_view(pipeline::Controller& controller, const Arguments& arguments) {
  const std::shared_ptr<const pipeline::Status> status = controller.status();
  ConnectionQuery query(*status, arguments);
  const bool brief = arguments.flag("brief");
  controller.visit_connections([&query](std::size_t port, std::span<const analysis::Connection> connections) {
    for (const analysis::Connection& connection : connections) query.offer(port, connection);
  });

  json out = json::object();
  out["time"] = format_time(status->time);
  out["partial"] = status->partial();
  out["total"] = query.offered();
  json& rows = out[query.grouped() ? "groups" : "connections"] = json::array();
  for (const ConnectionQuery::Row& row : query.finish()) {
    rows.push_back(query.grouped() ? group_json(row) : connection_json(*status, row, brief));
    if (arguments.has("ends") && !query.grouped()) {
      rows.back()["findings"] = findings_of(*status, status->ports[row.place.first], row.connection);
    }
  }
  out["matched"] = query.matched();
  return out;
}

}  // namespace rocesniff::serve
