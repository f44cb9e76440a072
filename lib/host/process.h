#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "rocesniff/host/qp_owners.h"

namespace rocesniff::host {

// The process that this thread belongs to. Where /proc hides it, or it has gone, only the number is known.
Owner owner_of_thread(std::uint32_t thread);

// From the text of /proc/PID/cgroup, version 1 or 2. Empty if there is none.
std::string slurm_job_in(std::string_view cgroups);
std::string pod_in(std::string_view cgroups);

}  // namespace rocesniff::host
