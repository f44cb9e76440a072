#include "rocesniff/pipeline/port/incident_context.h"

#include <nlohmann/json.hpp>

#include "rocesniff/pipeline/owner_json.h"
#include "rocesniff/report/json.h"

namespace rocesniff::pipeline {

std::string incident_context(const host::Owner* owner, const host::CounterReading& counters, const Coverage& coverage) {
  nlohmann::json context = {{"process", owner_json(owner)},
                            {"counters", nlohmann::json::object()},
                            {"coverage", {{"rx", report::or_null(coverage.rx)}, {"tx", report::or_null(coverage.tx)}}}};
  for (const host::CounterValue& value : counters.values) {
    context["counters"][value.kernel_name()] = value.total;
  }
  return report::dump(context);
}

std::string incident_owner(const host::Owner& owner) {
  return report::dump(nlohmann::json::object({{"process", owner_json(&owner)}}));
}

}  // namespace rocesniff::pipeline
