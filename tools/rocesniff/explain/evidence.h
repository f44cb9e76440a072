#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "explain/job_log.h"

namespace rocesniff::tool {

// Asks the daemon, if one runs, and reads the saved incidents. An empty `control` or `dir` means the usual place.
// The result is what `explain --json` prints. Throws Error if there is neither a daemon nor a folder.
nlohmann::json explain_on_host(const Question& question, const std::string& control, const std::string& dir);

nlohmann::json clues_json(const Question& question);

}  // namespace rocesniff::tool
