#pragma once

#include <string>
#include <string_view>

#include "setting.h"

namespace rocesniff::service {

// Lines of `key = value`, where the keys are the long flags. Both throw UsageError, naming the line.
Assignments parse_config(std::string_view content, const std::string& file_name);
Assignments read_config(const std::string& path);

}  // namespace rocesniff::service
