#pragma once

#include <cstdint>
#include <optional>

#include "rocesniff/capture/open_error.h"

namespace rocesniff::capture {

bool has_cap_net_raw();
// The bytes that this process may pin; absent if nothing limits them.
std::optional<std::uint64_t> locked_memory_limit();

// For an EPERM from something that needs CAP_NET_RAW.
Advice explain_no_cap_net_raw();

}  // namespace rocesniff::capture
