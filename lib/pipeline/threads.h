#pragma once

#include <sched.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "rocesniff/base/time.h"

namespace rocesniff::pipeline {

inline constexpr int kDefaultNice = 10;

// "0-3,8", as the kernel writes it. Throws UsageError.
cpu_set_t parse_cpu_list(std::string_view text);
cpu_set_t allowed_cpus();
// The CPUs on the NUMA node of the RDMA device with this sysfs folder.
std::optional<cpu_set_t> cpus_near(const std::string& sysfs_path);
// For this thread and those that it starts. Throws UsageError if none of the CPUs may be used.
void run_modestly(int nice, const std::optional<cpu_set_t>& cpus);

// Runs a task on a thread of its own, at once and then after each interval, until it is destroyed.
class Periodic {
 public:
  Periodic(std::string name, Nanos interval, std::function<void()> task);
  ~Periodic();

 private:
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace rocesniff::pipeline
