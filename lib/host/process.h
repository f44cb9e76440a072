#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "rocesniff/host/qp_owners.h"

namespace rocesniff::host {

// Pods' names by UID, from the names that the kubelet gives to log folders. That takes no API server, token or
// privilege. It reads once, when first asked, so make a new one for each listing of QPs.
class PodNames {
 public:
  struct Name {
    std::string pod_namespace;
    std::string name;
  };

  explicit PodNames(std::filesystem::path logs = "/var/log") : logs_(std::move(logs)) {}

  // Empty if the pod is unknown.
  Name find(const std::string& uid);

 private:
  void read();
  void add(const std::string& folder_name);

  std::filesystem::path logs_;
  bool read_ = false;
  std::map<std::string, Name> names_;
};

// The process that this thread belongs to. Where /proc hides it, or it has gone, only the number is known.
Owner owner_of_thread(std::uint32_t thread, PodNames& pods);

// From the text of /proc/PID/cgroup, version 1 or 2. Empty if there is none.
std::string slurm_job_in(std::string_view cgroups);
std::string pod_in(std::string_view cgroups);
// The path in systemd's hierarchy, such as /system.slice/backup.service. Empty for the root.
std::string cgroup_in(std::string_view cgroups);

}  // namespace rocesniff::host
