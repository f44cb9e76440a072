#pragma once

#include <string>

#include "settings.h"

namespace rocesniff::service {

// What the command line said. The file is read anew for each SIGHUP.
struct Invocation {
  Assignments flags;
  std::string config_file;

  // Throws UsageError.
  Assignments load() const;
};

// Captures until there is a reason to stop. Returns the exit status, or throws Error or UsageError.
int run(const Invocation& invocation);

}  // namespace rocesniff::service
