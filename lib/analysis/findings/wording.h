#pragma once

#include <deque>

#include "rocesniff/analysis/findings/aggregator.h"

namespace rocesniff::analysis {

// Whether this port's own outage may be why the finding's peer seemed silent.
bool explains(const PortOutage& outage, const OpenFinding& open, Nanos to_system);
// With its summary and advice, and in system time.
Finding put_in_words(const OpenFinding& open, const std::deque<PortOutage>& outages, Nanos to_system);

}  // namespace rocesniff::analysis
