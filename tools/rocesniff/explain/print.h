#pragma once

#include <nlohmann/json_fwd.hpp>

// The answers of explain_on_host() and explain_on_fleet(), for a terminal.
namespace rocesniff::tool {

void print_host_answer(const nlohmann::json& answer);
void print_fleet_answer(const nlohmann::json& answer);

}  // namespace rocesniff::tool
