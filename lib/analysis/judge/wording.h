#pragma once

#include <deque>

#include "rocesniff/analysis/judge/book.h"

namespace rocesniff::analysis {

// Whether this port's own outage may be why the case's peer seemed silent.
bool explains(const PortOutage& outage, const Case& record, Nanos to_system);

// The finding as users see it: with its summary and advice, and in system time.
Finding put_in_words(const Case& record, const std::deque<PortOutage>& outages, Nanos to_system);

}  // namespace rocesniff::analysis
