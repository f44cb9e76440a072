#include "rocesniff/pipeline/threads.h"

#include <sys/resource.h>

#include <chrono>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/system.h"
#include "rocesniff/base/text.h"

namespace rocesniff::pipeline {

cpu_set_t parse_cpu_list(std::string_view text) {
  cpu_set_t cpus{};
  for (const std::string_view range : split(text, ',')) {
    const std::vector<std::string_view> ends = split(range, '-');
    const std::optional<std::uint64_t> first = to_unsigned(trim(ends.front()));
    const std::optional<std::uint64_t> last = to_unsigned(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= CPU_SETSIZE) {
      throw UsageError(fmt::format("'{}' is not a list of CPUs below {}. Write it like 0-3,8", text, CPU_SETSIZE));
    }
    for (std::uint64_t cpu = *first; cpu <= *last; ++cpu) CPU_SET(cpu, &cpus);
  }
  return cpus;
}

cpu_set_t allowed_cpus() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  return cpus;
}

std::optional<cpu_set_t> cpus_near(const std::string& sysfs_path) {
  if (sysfs_path.empty()) return std::nullopt;
  try {
    return parse_cpu_list(read_file(sysfs_path + "/device/local_cpulist").value_or(""));
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

void run_modestly(int nice, const std::optional<cpu_set_t>& cpus) {
  if (cpus && sched_setaffinity(0, sizeof *cpus, &*cpus) != 0) {
    throw UsageError("--cpus: this process may use none of those CPUs. See Cpus_allowed_list in /proc/self/status");
  }
  if (nice > getpriority(PRIO_PROCESS, 0)) setpriority(PRIO_PROCESS, 0, nice);
}

Periodic::Periodic(std::string name, Nanos interval, std::function<void()> task)
    : thread_([this, name = std::move(name), interval, task = std::move(task)] {
        name_this_thread(name);
        std::unique_lock lock(mutex_);
        do {
          lock.unlock();
          try {
            task();
          } catch (const std::exception& error) {
            log::warn("{}", error.what());
          }
          lock.lock();
        } while (!wake_.wait_for(lock, std::chrono::nanoseconds(interval), [this] { return stopping_; }));
      }) {}

Periodic::~Periodic() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

}  // namespace rocesniff::pipeline
