#pragma once

#include <cstdint>
#include <string>

namespace rocesniff::tool {

// Copies a capture with no more of each packet than the daemon keeps by default. Other frames keep their place and
// their first bytes, so frame numbers stay the same. Throws Error.
void copy_headers(const std::string& from, const std::string& to, std::uint16_t udp_port);

}  // namespace rocesniff::tool
