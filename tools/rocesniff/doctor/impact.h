#pragma once

#include <string>

#include "rocesniff/analysis/port/impact.h"
#include "rocesniff/capture/verbs/verbs_source.h"

namespace rocesniff::tool::doctor {

struct PortImpact {
  capture::PortName port;
  std::string capture;  // How the sniffer was set up.
  std::uint64_t frames = 0;
  analysis::Impact impact;
};

// Each round sniffs the port for one phase and leaves it alone for another. Throws Error.
PortImpact measure_impact(const capture::RdmaPort& port, capture::VerbsOptions options, int rounds, Nanos phase);

}  // namespace rocesniff::tool::doctor
