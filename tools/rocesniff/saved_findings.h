#pragma once

#include <string>

#include "rocesniff/report/report.h"
#include "rocesniff/store/incident.h"

// Files hold no counters and no payload, and under overload not every packet. So a report takes the daemon's word for
// what it saved beside them, or it would call that time healthy.
namespace rocesniff::tool {

// Unless the packets showed that kind too.
void add_saved_finding(const store::Incident& incident, const analysis::Settings& settings, report::Report& report);
// Of a capture with an incident's JSON beside it, or of a daemon's folder, whose incidents are also listed.
void add_saved_findings(const std::string& path, const analysis::Settings& settings, report::Report& report);

}  // namespace rocesniff::tool
