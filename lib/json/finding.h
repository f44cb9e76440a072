#pragma once

#include <nlohmann/json_fwd.hpp>

#include "rocesniff/analysis/finding.h"

// The one JSON form of a finding, which incidents share with reports, the log and the API.
namespace rocesniff::analysis {

nlohmann::json to_json(const Endpoint& endpoint);
// Its "connection" is null: only a document that lists connections can put an index there.
nlohmann::json to_json(const Finding& finding);

}  // namespace rocesniff::analysis
