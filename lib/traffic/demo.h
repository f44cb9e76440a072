#pragma once

#include <cstdint>

#include "rocesniff/traffic/site.h"
#include "rocesniff/traffic/stream.h"

namespace rocesniff::traffic {

// An endless ordinary day on a GPU host, at about 2,000 frames a second: collectives with four peers, NVMe-oF, and NFS
// clients that come and go. A few packets are marked and draw CNPs; nothing is wrong.
// Unless `loss` is given: the first connection then loses that share of the data that it sends.
StreamPtr make_demo(std::uint64_t seed, const Site& site, double loss = 0);

}  // namespace rocesniff::traffic
