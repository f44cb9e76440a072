#include <algorithm>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/ctl.h"
#include "launcher/launch.h"
#include "rocesniff/base/error.h"
#include "rocesniff/cli/command.h"

namespace rocesniff::simnic {
namespace {

struct Arguments {
  std::vector<Choice> choices;
  char** command = nullptr;
  std::string target;
  std::vector<std::string> faults;
};

void add_card_options(cli::Command root, std::vector<Choice>& choices) {
  for (const OptionHelp& option : option_help()) {
    const std::string name(option.name);
    const std::string help(option.help);
    const auto choose = [&choices, name](const std::string& value = "") { choices.push_back({name, value}); };
    if (option.value_name.empty()) {
      root.flag("--" + name, choose, help);
    } else {
      root.option("--" + name, std::string(option.value_name), choose, help).repeatable();
    }
  }
}

void define_commands(cli::Command root, Arguments& arguments) {
  add_card_options(root, arguments.choices);
  root.footer("The command follows --, as in: simnic --load --rate 1M -- rocesniffd --no-files");
  root.on_run([&arguments]() -> int {
    if (*arguments.command == nullptr) throw UsageError("give the command after --, as in: simnic -- ibv_devinfo");
    launch(arguments.choices, arguments.command);
  });

  cli::Command ctl = root.subcommand("ctl", "Inject faults into a running card, and print its statistics");
  ctl.text("target", "PID|DIR", arguments.target, "The program's process ID, or its --dir").required();
  ctl.texts("faults", "FAULT", arguments.faults, "As for --fault");
  ctl.on_run([&arguments] {
    std::fputs(send_faults(arguments.target, arguments.faults).c_str(), stdout);
    return 0;
  });
}

}  // namespace
}  // namespace rocesniff::simnic

int main(int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  rocesniff::simnic::Arguments arguments{.command = dashes == end ? end : dashes + 1};
  return rocesniff::cli::run("simnic", "Runs a verbs program on simulated ConnectX cards",
                             static_cast<int>(dashes - argv), argv,
                             [&arguments](rocesniff::cli::Command root) { define_commands(root, arguments); });
}
