#include "rocesniff/pipeline/port/incident_context.h"

#include <nlohmann/json.hpp>

#include "rocesniff/report/json.h"

namespace rocesniff::pipeline {

std::string incident_context(const host::Owner* owner, const host::CounterReading& counters, const Coverage& coverage) {
  using nlohmann::json;
  const auto text = [](const std::string& value) { return value.empty() ? json() : json(value); };
  const auto share = [](std::optional<double> value) { return value ? json(*value) : json(); };

  json context = {{"process", nullptr},
                  {"counters", json::object()},
                  {"coverage", {{"rx", share(coverage.rx)}, {"tx", share(coverage.tx)}}}};
  if (owner != nullptr) {
    context["process"] = {{"pid", owner->pid == 0 ? json() : json(owner->pid)},
                          {"command", text(owner->command)},
                          {"job", text(owner->slurm_job)},
                          {"pod", text(owner->pod)},
                          {"module", text(owner->module)}};
  }
  for (const host::CounterValue& value : counters.values) {
    context["counters"][value.kernel_name()] = value.total;
  }
  return report::dump(context);
}

}  // namespace rocesniff::pipeline
