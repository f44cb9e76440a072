// /proc/PID/cgroup, whose names a job can choose.

#include "rocesniff/base/text.h"
#include "rocesniff/host/process.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rocesniff;
  const std::string_view cgroups(reinterpret_cast<const char*>(data), size);
  for (const std::string& name : {host::slurm_job_in(cgroups), host::pod_in(cgroups), host::cgroup_in(cgroups)}) {
    if (printable(name) != name) __builtin_trap();
  }
  return 0;
}
