#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "rocesniff/pipeline/controller.h"
#include "rocesniff/serve/api/arguments.h"
#include "rocesniff/serve/api/history.h"

// What /api/ and the control socket both answer. docs/live.md describes the JSON. Each throws UsageError.
namespace rocesniff::serve {

nlohmann::json status_view(const pipeline::Status& status, const History& history);
nlohmann::json history_view(const History& history);
// These two walk the trackers' tables, so they block.
nlohmann::json findings_view(pipeline::Controller& controller, const Arguments& arguments);
nlohmann::json connections_view(pipeline::Controller& controller, const Arguments& arguments);

// The findings that touch this connection or its whole port, the most pressing first.
nlohmann::json findings_of(const pipeline::Status& status, const pipeline::PortStatus& port,
                           const analysis::Connection& connection);

// "mlx5_0:1"
std::string port_name(const std::string& device, int port);
// "mlx5_0:1/42": a connection's id is unique only on its port.
std::string connection_key(const std::string& device, int port, std::uint64_t id);
// With the `name` that tables show. Null for null.
nlohmann::json process_json(const host::Owner* owner);

}  // namespace rocesniff::serve
