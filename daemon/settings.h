#pragma once

#include <sched.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/base/log_format.h"
#include "rocesniff/pipeline/options.h"
#include "rocesniff/pipeline/threads.h"
#include "rocesniff/serve/server.h"
#include "setting.h"

namespace rocesniff::service {

struct Settings {
  pipeline::Options pipeline;
  serve::ServerOptions server;
  serve::TlsFiles tls;
  std::optional<bool> incidents;
  std::optional<cpu_set_t> cpus;
  std::optional<Nanos> duration;
  std::string summary_file;
  log::Format log_format = log::Format::kText;
  int nice = pipeline::kDefaultNice;
  bool stay = false;
  bool no_files = false;
};

// The file's assignments that no flag overrides, and then the flags.
Assignments merge(const Assignments& file, const Assignments& flags);
// Needs no other setting to be right, so that their mistakes can be logged in this format. Throws UsageError.
log::Format log_format_in(const Assignments& assignments);
// Reads the TLS files too. Throws UsageError for a bad value or file, or values that do not go together.
Settings resolve(const Assignments& assignments);
// The names of the settings that differ, and that only a restart applies.
std::vector<std::string_view> needing_restart(const Assignments& running, const Assignments& wanted);

}  // namespace rocesniff::service
