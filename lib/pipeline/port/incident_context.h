#pragma once

#include <string>

#include "rocesniff/pipeline/status.h"

namespace rocesniff::pipeline {

// What the host knew when an incident began, as a JSON object for its description. `owner` may be null.
std::string incident_context(const host::Owner* owner, const host::CounterReading& counters, const Coverage& coverage);

// The same, for an owner that became known only later.
std::string incident_owner(const host::Owner& owner);

}  // namespace rocesniff::pipeline
