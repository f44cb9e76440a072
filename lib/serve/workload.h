#pragma once

#include <string>

#include "rocesniff/host/qp_owners.h"

namespace rocesniff::serve {

// "job 77" or "pod NAME". A process outside any job or pod is a job of its own.
inline std::string workload_of(const host::Owner& owner) {
  if (!owner.slurm_job.empty()) return "job " + owner.slurm_job;
  return owner.pod.empty() ? owner.to_string() : "pod " + owner.pod_label();
}

}  // namespace rocesniff::serve
