#pragma once

#include <string>
#include <vector>

namespace rocesniff::simnic {

// Injects faults into the card of a process ID or scratch folder, and returns its statistics. Throws Error.
std::string send_faults(const std::string& target, const std::vector<std::string>& faults);

}  // namespace rocesniff::simnic
