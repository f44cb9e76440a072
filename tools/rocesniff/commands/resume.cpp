#include <memory>
#include <nlohmann/json.hpp>

#include "live/wording.h"
#include "rocesniff/base/log.h"
#include "rocesniff/serve/client.h"

namespace rocesniff::tool {
namespace {

struct ResumeOptions {
  std::string control;
  std::string device;
};

int run_resume(const ResumeOptions& options) {
  const nlohmann::json answer = serve::ask_daemon(options.control, {{"command", "resume"}, {"device", options.device}});
  for (const nlohmann::json& port : answer.at("ports")) live::print_lines({{live::text_of(port) + " resumed"}});
  if (answer["ports"].empty()) log::info("nothing was paused");
  return 0;
}

}  // namespace

void add_resume(cli::Command root) {
  const auto options = std::make_shared<ResumeOptions>();
  cli::Command command = root.subcommand("resume", "Attach the running daemon's sniffer again after a pause");
  command.text("device", "DEV[:PORT]", options->device, "Only this device or port");
  serve::add_control_flag(command, options->control);
  command.on_run([options] { return run_resume(*options); });
}

}  // namespace rocesniff::tool
