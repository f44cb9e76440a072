#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "explain/job_log.h"

namespace rocesniff::tool {

// What the running daemon knows. `status` is null if there is none.
struct HostEvidence {
  const nlohmann::json& status;
  const nlohmann::json& findings;     // All of them, whether they fit the line or not.
  const nlohmann::json& connections;  // Those that the line names.
  bool more_connections = false;      // It names more than these.
};

// Why the lack of a finding proves nothing, in sentences. Empty only if the line's connections were identified,
// followed and covered at that time, were clean, and their ports' counters agree.
std::vector<std::string> doubts(const Clues& clues, const Period& period, const HostEvidence& evidence, Nanos now);

}  // namespace rocesniff::tool
