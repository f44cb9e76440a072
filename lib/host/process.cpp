#include "rocesniff/host/process.h"

#include <fmt/core.h>

#include <algorithm>

#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"

namespace rocesniff::host {
namespace {

constexpr std::size_t kLongestJobId = 20;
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
  return pick_below(cgroups, "kubepods", [](std::string_view name) {
    constexpr std::string_view kPrefix = "pod";
    const std::size_t start = name.rfind(kPrefix);
    if (start == std::string_view::npos) return std::string();
    std::string uid(leading(name.substr(start + kPrefix.size()), "0123456789abcdef-_"));
    std::replace(uid.begin(), uid.end(), '_', '-');
    return uid.size() == kUidLength || uid.size() == kUidDigits ? uid : std::string();  // Static pods have no dashes.
  });
}

Owner owner_of_thread(std::uint32_t thread) {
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
  return owner;
}

std::string Owner::to_string() const {
  if (!module.empty()) return fmt::format("[{}]", module);
  if (pid == 0) return "unknown";
  std::string text = command.empty() ? fmt::format("pid {}", pid) : fmt::format("{}[{}]", command, pid);
  if (!slurm_job.empty()) text += " job " + slurm_job;
  if (!pod.empty()) text += " pod " + pod;
  return text;
}

}  // namespace rocesniff::host
