#include <fmt/format.h>

#include <cstdio>

#include "rocesniff/base/text.h"
#include "rocesniff/cli/command.h"
#include "run.h"

namespace rocesniff::service {
namespace {

struct CommandLine {
  Invocation invocation;
  std::vector<std::string> filter_words;
  bool check_only = false;
};

void add_flag(cli::Command command, const Setting& setting, Assignments& flags) {
  const std::string flag = "--" + std::string(setting.name);
  const std::string names = setting.letter != 0 ? fmt::format("-{},{}", setting.letter, flag) : flag;
  const std::string help(setting.help);
  const auto note = [&flags, &setting, flag](const std::string& value) { flags.push_back({&setting, value, flag}); };
  cli::Option option = setting.value_name.empty() ? command.flag(
                                                        names, [note] { note("on"); }, help)
                                                  : command.option(names, std::string(setting.value_name), note, help);
  if (setting.has(Setting::kRepeats)) option.repeatable();
  option.group(std::string(setting.group)).shown_default(std::string(setting.shown_default));
}

int start(CommandLine& line) {
  Invocation& invocation = line.invocation;
  if (!line.filter_words.empty()) {
    invocation.flags.push_back(
        {find_setting("filter"), fmt::format("{}", fmt::join(line.filter_words, " ")), "the filter"});
  }
  if (!line.check_only) return run(invocation);
  resolve(invocation.load());
  fmt::print("{}: valid\n", invocation.config_file.empty() ? "flags" : printable(invocation.config_file));
  return 0;
}

void define(cli::Command command, CommandLine& line) {
  command.texts("expression", "WORD", line.filter_words, "A tcpdump filter on what is written");
  command.text("--config", "FILE", line.invocation.config_file,
               "The same settings from a file, as key = value; flags win");
  command.flag("--check-config", line.check_only, "Check the settings and exit, opening no device and writing no file");
  for (const Setting& setting : setting_table()) add_flag(command, setting, line.invocation.flags);
  command.footer(
      "Sizes and times take units: 256M, 1GiB, 90s, 5m. SIGHUP starts new files and reloads the configuration and the "
      "certificates.");
  command.on_run([&line] { return start(line); });
}

}  // namespace
}  // namespace rocesniff::service

int main(int argc, char** argv) {
  rocesniff::service::CommandLine line;
  return rocesniff::cli::run("rocesniffd", "An always-on sniffer for RDMA networks.", argc, argv,
                             [&line](rocesniff::cli::Command command) { rocesniff::service::define(command, line); });
}
