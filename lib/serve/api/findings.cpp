#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "rocesniff/base/error.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/api/filter.h"
#include "rocesniff/serve/api/views.h"

namespace rocesniff::serve {
namespace {

using nlohmann::json;
using pipeline::LoggedFinding;

analysis::Severity parse_severity(const std::string& text) {
  using analysis::Severity;
  for (const Severity severity : {Severity::kInfo, Severity::kWarning, Severity::kError}) {
    if (name(severity) == text) return severity;
  }
  throw UsageError(fmt::format("'{}' is not a severity. Try info, warning or error.", text));
}

bool finding_matches(const Filter& filter, const LoggedFinding& logged) {
  if (filter.empty()) return true;
  std::vector<analysis::Endpoint> ends;
  if (logged.finding.peer) ends.push_back({*logged.finding.peer});
  for (const analysis::ConnectionRef& ref : logged.finding.connections) ends.insert(ends.end(), {ref.a, ref.b});
  return filter.matches(ends, logged.owner.get(), {name(logged.finding.kind), port_name(logged.device, logged.port)});
}

json finding_json(const LoggedFinding& logged) {
  json out = report::to_json(logged.finding);
  out["sequence"] = logged.sequence;
  out["device"] = logged.device;
  out["port"] = logged.port;
  out["incident"] = report::or_null(logged.incident);
  out["process"] = process_json(logged.owner.get());
  for (json& affected : out["affected"]) {
    const json& id = affected["id"];
    affected["key"] = id.is_null() ? json() : json(connection_key(logged.device, logged.port, id.get<std::uint64_t>()));
  }
  return out;
}

}  // namespace

json findings_view(pipeline::Controller& controller, const Arguments& arguments) {
  arguments.allow_only({"filter", "severity", "active", "after", "limit"});
  const std::shared_ptr<const pipeline::Status> status = controller.status();
  const Filter filter(arguments.text("filter"));
  const analysis::Severity least = parse_severity(arguments.text("severity", "info"));
  const bool only_active = arguments.flag("active");
  const std::uint64_t after = arguments.number("after", 0);

  std::vector<const LoggedFinding*> chosen;
  for (const auto& logged : *status->findings) {
    if (logged->sequence <= after || logged->finding.severity < least) continue;
    if ((logged->finding.active || !only_active) && finding_matches(filter, *logged)) chosen.push_back(logged.get());
  }
  if (!arguments.has("after")) {
    std::stable_sort(chosen.begin(), chosen.end(), [](const LoggedFinding* a, const LoggedFinding* b) {
      return a->finding.active != b->finding.active ? a->finding.active : worse(a->finding, b->finding);
    });
  }

  json out = json::object();
  out["started"] = format_time(status->started);
  out["sequence"] = status->findings->empty() ? 0 : status->findings->back()->sequence;
  out["partial"] = status->partial();
  out["matched"] = chosen.size();
  chosen.resize(std::min<std::size_t>(chosen.size(), arguments.number("limit", chosen.size())));
  json& findings = out["findings"] = json::array();
  for (const LoggedFinding* logged : chosen) findings.push_back(finding_json(*logged));
  return out;
}

}  // namespace rocesniff::serve
