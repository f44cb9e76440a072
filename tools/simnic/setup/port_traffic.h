#pragma once

#include "rocesniff/traffic/stream.h"
#include "setup/settings.h"

namespace rocesniff::simnic {

enum class Timing {
  kPaced,     // Frames come at their times, whether or not a buffer waits.
  kOnDemand,  // They wait for buffers, and are stamped with the present.
  kRecorded,  // They wait for buffers, and their stamps keep the recorded gaps.
};

struct PortTraffic {
  traffic::StreamPtr frames;
  Timing timing = Timing::kPaced;
};

// Throws UsageError for options that contradict each other, and Error for a file that cannot be played.
PortTraffic make_traffic(const PortSettings& port);

}  // namespace rocesniff::simnic
