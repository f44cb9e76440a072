#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "explain/clues.h"

namespace rocesniff::tool {

// Asks the daemon, if one runs, and reads the saved incidents. An empty `control` or `dir` means the usual place.
// The result is what `explain --json` prints. Throws Error if there is neither a daemon nor a folder.
nlohmann::json explain(const Clues& clues, const std::string& control, const std::string& dir);

}  // namespace rocesniff::tool
