#include "rocesniff/pipeline/owner_json.h"

#include <nlohmann/json.hpp>

#include "rocesniff/report/json.h"

namespace rocesniff::pipeline {

nlohmann::json owner_json(const host::Owner* owner) {
  if (owner == nullptr) return nullptr;
  return {{"pid", owner->pid == 0 ? nlohmann::json() : nlohmann::json(owner->pid)},
          {"command", report::or_null(owner->command)},
          {"job", report::or_null(owner->slurm_job)},
          {"pod", report::or_null(owner->pod)},
          {"pod_namespace", report::or_null(owner->pod_namespace)},
          {"pod_name", report::or_null(owner->pod_name)},
          {"cgroup", report::or_null(owner->cgroup)},
          {"module", report::or_null(owner->module)}};
}

}  // namespace rocesniff::pipeline
