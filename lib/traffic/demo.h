#pragma once

#include <cstdint>

#include "rocesniff/traffic/site.h"
#include "rocesniff/traffic/stream.h"

namespace rocesniff::traffic {

// An endless ordinary day on a GPU host, at about 2,000 frames a second: collectives with four peers, NVMe-oF, and NFS
// clients that come and go. A few packets are marked and draw CNPs; nothing is wrong.
StreamPtr make_demo(std::uint64_t seed, const Site& site);

}  // namespace rocesniff::traffic
