#pragma once

#include <string>

namespace rocesniff::simnic {

// Makes a private folder, and `link` to it unless that is empty. A detached process removes both once this process,
// or the program that it becomes, has ended. Throws Error.
std::string make_scratch(const std::string& link);

}  // namespace rocesniff::simnic
