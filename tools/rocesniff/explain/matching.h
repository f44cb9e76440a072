#pragma once

#include <nlohmann/json_fwd.hpp>

#include "explain/job_log.h"

// Which findings and connections, as the API and the incidents give them, belong to an error line.
namespace rocesniff::tool {

// It has the addresses and QPs that the line names, and the line names some.
bool is_named_connection(const Clues& clues, const nlohmann::json& connection);
bool is_on_named_device(const Clues& clues, const nlohmann::json& object);
bool went_on_in(const Period& period, const nlohmann::json& finding, Nanos now);

// The warnings and errors of that period that fit, the likeliest first. Each gains "match" and "connection".
nlohmann::json matching_findings(const Clues& clues, const Period& period, nlohmann::json findings, Nanos now);

}  // namespace rocesniff::tool
