#pragma once

#include <string>

#include "rocesniff/traffic/recording.h"

namespace rocesniff::simnic {

// A whole pcap or pcapng file of Ethernet or InfiniBand. A frame that was cut is as long as what is left. Throws Error.
traffic::Recording read_replay_file(const std::string& path);

}  // namespace rocesniff::simnic
