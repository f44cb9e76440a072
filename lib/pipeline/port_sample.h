#pragma once

#include "rocesniff/analysis/port/sample.h"
#include "rocesniff/host/port_counters.h"

namespace rocesniff::pipeline {

// What the card's counters mean, for the guard and for the findings about a port.
analysis::PortSample sample_of(const host::CounterReading& reading);

}  // namespace rocesniff::pipeline
