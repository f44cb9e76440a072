#include "rocesniff/host/process.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"

namespace rocesniff::host {
namespace {

constexpr std::size_t kLongestJobId = 20;
constexpr std::size_t kLongestCgroup = 256;
constexpr std::size_t kUidDigits = 32;
constexpr std::size_t kUidLength = 36;

std::string proc_file(std::uint32_t pid, std::string_view name) {
  return read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

std::string_view leading(std::string_view text, std::string_view allowed) {
  return text.substr(0, text.find_first_not_of(allowed));
}

// The first thing that `pick` finds in a cgroup's name, at or below one that contains `ancestor`.
template <typename Pick>
std::string pick_below(std::string_view cgroups, std::string_view ancestor, Pick pick) {
  for (const std::string_view line : split(cgroups, '\n')) {
    const std::size_t start = line.find(ancestor);
    if (start == std::string_view::npos) continue;
    for (const std::string_view name : split(line.substr(start), '/')) {
      if (std::string found = pick(name); !found.empty()) return found;
    }
  }
  return {};
}

}  // namespace

// /slurm/uid_1000/job_77/step_0 or /system.slice/slurmstepd.scope/job_77/step_0/user/task_0.
std::string slurm_job_in(std::string_view cgroups) {
  return pick_below(cgroups, "slurm", [](std::string_view name) {
    constexpr std::string_view kPrefix = "job_";
    if (!name.starts_with(kPrefix)) return std::string();
    return std::string(leading(name.substr(kPrefix.size(), kLongestJobId), "0123456789"));
  });
}

// /kubepods/burstable/podUID/... or, with systemd's driver and underscores, kubepods-burstable-podUID.slice.
std::string pod_in(std::string_view cgroups) {
  const auto uid_in = [](std::string_view name) {
    constexpr std::string_view kPrefix = "pod";
    const std::size_t start = name.rfind(kPrefix);
    if (start == std::string_view::npos || (start > 0 && name[start - 1] != '-')) return std::string();
    std::string uid(leading(name.substr(start + kPrefix.size()), "0123456789abcdef-_"));
    std::replace(uid.begin(), uid.end(), '_', '-');
    return uid.size() == kUidLength || uid.size() == kUidDigits ? uid : std::string();  // Static pods have no dashes.
  };
  const std::string uid = pick_below(cgroups, "kubepods", uid_in);
  // In a pod, paths start from its own cgroup and omit the ancestors that both share: /../../podUID/...
  return uid.empty() ? pick_below(cgroups, ":/../", uid_in) : uid;
}

// A line is ID:CONTROLLERS:PATH. Version 2 has one, with no controllers; in version 1, systemd's is name=systemd.
std::string cgroup_in(std::string_view cgroups) {
  for (const std::string_view hierarchy : {"::/", ":name=systemd:/"}) {
    for (const std::string_view line : split(cgroups, '\n')) {
      std::string_view path = line.substr(std::min(line.find(':'), line.size()));
      if (!path.starts_with(hierarchy)) continue;
      path.remove_prefix(hierarchy.size() - 1);
      while (path.starts_with("/../") || path == "/..") path.remove_prefix(3);
      if (path.size() > 1) return printable(path.substr(0, kLongestCgroup));
    }
  }
  return {};
}

PodNames::Name PodNames::find(const std::string& uid) {
  if (!std::exchange(read_, true)) read();
  const auto found = names_.find(uid);
  return found == names_.end() ? Name() : found->second;
}

// pods/ has a folder for each pod, but may be closed to all but root. containers/ is open, and holds only links to
// pods/FOLDER/CONTAINER/N.log, so it gives the names without the logs.
void PodNames::read() {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::directory_iterator pod(logs_ / "pods", error); pod != fs::directory_iterator(); pod.increment(error)) {
    add(pod->path().filename());
  }
  for (fs::directory_iterator link(logs_ / "containers", error); link != fs::directory_iterator();
       link.increment(error)) {
    add(fs::read_symlink(link->path(), error).parent_path().parent_path().filename());
  }
}

// NAMESPACE_NAME_UID. Kubernetes allows no underscore in any of them.
void PodNames::add(const std::string& folder_name) {
  const std::vector<std::string_view> parts = split(folder_name, '_');
  if (parts.size() == 3) names_.emplace(parts[2], Name{printable(parts[0]), printable(parts[1])});
}

Owner owner_of_thread(std::uint32_t thread, PodNames& pods) {
  Owner owner{.pid = thread};
  const std::string status = proc_file(thread, "status");
  for (const std::string_view line : split(status, '\n')) {
    constexpr std::string_view kKey = "Tgid:";
    if (line.starts_with(kKey)) owner.pid = to_unsigned(trim(line.substr(kKey.size()))).value_or(thread);
  }
  std::string command = proc_file(owner.pid, "comm");
  if (command.ends_with('\n')) command.pop_back();
  owner.command = printable(command);
  const std::string cgroups = proc_file(owner.pid, "cgroup");
  owner.slurm_job = slurm_job_in(cgroups);
  owner.pod = pod_in(cgroups);
  if (!owner.pod.empty()) {
    PodNames::Name pod = pods.find(owner.pod);
    owner.pod_namespace = std::move(pod.pod_namespace);
    owner.pod_name = std::move(pod.name);
  } else if (owner.slurm_job.empty()) {
    owner.cgroup = cgroup_in(cgroups);
  }
  return owner;
}

std::string Owner::pod_label() const { return pod_name.empty() ? pod : pod_namespace + "/" + pod_name; }

std::string Owner::to_string() const {
  if (!module.empty()) return fmt::format("[{}]", module);
  if (pid == 0) return "unknown";
  std::string text = command.empty() ? fmt::format("pid {}", pid) : fmt::format("{}[{}]", command, pid);
  if (!slurm_job.empty()) text += " job " + slurm_job;
  if (!pod.empty()) text += " pod " + pod_label();
  return text;
}

}  // namespace rocesniff::host
