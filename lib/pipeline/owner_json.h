#pragma once

#include <nlohmann/json_fwd.hpp>

#include "rocesniff/host/qp_owners.h"

namespace rocesniff::pipeline {

// The "process" of incidents and of the API. Null for null.
nlohmann::json owner_json(const host::Owner* owner);

}  // namespace rocesniff::pipeline
