#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace rocesniff::host {

using Statistics = std::map<std::string, std::uint64_t, std::less<>>;

// What `ethtool -S` shows; for a bond, the sums over its members. Empty if the netdev has none. It needs no privilege.
Statistics ethtool_statistics(const std::string& netdev);

}  // namespace rocesniff::host
