#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "rocesniff/base/error.h"
#include "rocesniff/base/time.h"
#include "rocesniff/cli/command.h"

namespace rocesniff::serve {

// Nothing listens on the control socket, or the daemon went away before it answered.
class NoDaemon : public Error {
 public:
  using Error::Error;
};

// Adds --control to a subcommand. `path` stays empty unless it is given.
void add_control_flag(cli::Command command, std::string& path);

// Sends {"command": NAME, ...} to the running daemon, waits, and returns its result. An empty `path` looks in the
// default places. Throws NoDaemon, or the Error or UsageError that the daemon answered with.
nlohmann::json ask_daemon(const std::string& path, const nlohmann::json& request, Nanos timeout = 30 * kSecond);

}  // namespace rocesniff::serve
