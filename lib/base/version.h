#pragma once

#include <string_view>

namespace rocesniff {

std::string_view version();

}  // namespace rocesniff
