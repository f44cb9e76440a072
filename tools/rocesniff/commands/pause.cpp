#include <memory>
#include <nlohmann/json.hpp>

#include "live/wording.h"
#include "rocesniff/serve/client.h"

namespace rocesniff::tool {
namespace {

struct PauseOptions {
  std::string control;
  std::string device;
  std::string time;  // As typed; empty for no end.
};

int run_pause(const PauseOptions& options) {
  nlohmann::json request = {{"command", "pause"}, {"device", options.device}};
  std::string how_long = "until `rocesniff resume`";
  if (!options.time.empty()) {
    request["for"] = options.time;
    how_long = "for " + format_duration(parse_duration(options.time));
  }
  const nlohmann::json answer = serve::ask_daemon(options.control, request);
  for (const nlohmann::json& port : answer.at("ports"))
    live::print_lines({{live::text_of(port) + " paused " + how_long}});
  return 0;
}

}  // namespace

void add_pause(cli::Command root) {
  const auto options = std::make_shared<PauseOptions>();
  cli::Command command = root.subcommand("pause", "Detach the running daemon's sniffer and release the device");
  command.text("device", "DEV[:PORT]", options->device, "Only this device or port");
  const auto take_time = [options](const std::string& time) {
    if (parse_duration(time) == 0) throw UsageError("a pause must last longer than 0");
    options->time = time;
  };
  command.option("--for", "TIME", take_time, "Resume by itself after this long");
  serve::add_control_flag(command, options->control);
  command.footer("It returns once the device is released, so its driver can be reloaded. A pause outlasts a restart.");
  command.on_run([options] { return run_pause(*options); });
}

}  // namespace rocesniff::tool
