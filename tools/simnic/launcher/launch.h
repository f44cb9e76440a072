#pragma once

#include <span>

#include "setup/settings.h"

namespace rocesniff::simnic {

// Becomes `command`, a null-terminated argument list, running on the chosen cards. Throws Error.
[[noreturn]] void launch(std::span<const Choice> choices, char** command);

}  // namespace rocesniff::simnic
