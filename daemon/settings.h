#pragma once

#include <sched.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/pipeline/options.h"
#include "rocesniff/pipeline/threads.h"
#include "rocesniff/serve/server.h"
#include "setting.h"

namespace rocesniff::service {

struct Settings {
  pipeline::Options pipeline;
  serve::ServerOptions server;
  std::optional<bool> incidents;
  std::optional<cpu_set_t> cpus;
  std::optional<Nanos> duration;
  std::string summary_file;
  int nice = pipeline::kDefaultNice;
  bool stay = false;
  bool no_files = false;
};

// The file's assignments that no flag overrides, and then the flags.
Assignments merge(const Assignments& file, const Assignments& flags);
// Throws UsageError for a bad value, or values that do not go together.
Settings resolve(const Assignments& assignments);
// The names of the settings that differ, and that only a restart applies.
std::vector<std::string_view> needing_restart(const Assignments& running, const Assignments& wanted);

}  // namespace rocesniff::service
