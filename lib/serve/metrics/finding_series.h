#pragma once

#include "rocesniff/serve/metrics/family.h"

// A port's active findings, as a bounded number of series.
namespace rocesniff::serve {

// By kind and peer.
void add_active_findings(const PortView& p, Series& out);
void add_active_warnings(const PortView& p, Series& out);
// By kind, severity, peer, workload and incident.
void add_finding_start_times(const PortView& p, Series& out);

}  // namespace rocesniff::serve
