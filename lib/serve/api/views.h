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
nlohmann::json findings_view(pipeline::Controller& controller, const Arguments& arguments);
// Walks the trackers' tables, so it blocks.
nlohmann::json connections_view(pipeline::Controller& controller, const Arguments& arguments);

// "mlx5_0:1"
std::string port_name(const std::string& device, int port);
// "mlx5_0:1/42": a connection's id is unique only on its port.
std::string connection_key(const std::string& device, int port, std::uint64_t id);
// With the `name` that tables show. Null for null.
nlohmann::json process_json(const host::Owner* owner);

}  // namespace rocesniff::serve
