#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "explain/fleet/prometheus.h"
#include "explain/job_log.h"

namespace rocesniff::tool {

// What `explain --prometheus --json` prints. `job` may be empty. Throws Error.
nlohmann::json explain_on_fleet(const Prometheus::Options& server, const Question& question, const std::string& job);

}  // namespace rocesniff::tool
