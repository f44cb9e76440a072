#pragma once

#include <concepts>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "rocesniff/base/units.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

// CLI11 costs ten seconds to compile, so only command.cpp includes it.
namespace rocesniff::cli {

class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  Option required();
  // Its parser runs once for each value. A positional then takes all the remaining words.
  Option repeatable();
  Option shown_default(const std::string& text);
  // The heading that it stands under in --help.
  Option group(const std::string& heading);

 private:
  CLI::Option* option_;
};

// A handle to a program or a subcommand. `names` is "-o,--out", or a bare word for a positional.
// Variables that options write to must outlive the parse: keep them in a shared_ptr that the action captures.
class Command {
 public:
  using Parser = std::function<void(const std::string&)>;  // Throws UsageError.
  using Action = std::function<int()>;                     // Returns the exit status.

  Command(CLI::App* app, Action* chosen) : app_(app), chosen_(chosen) {}

  Command subcommand(const std::string& name, const std::string& description);
  void footer(const std::string& text);
  void on_run(Action action);

  Option flag(const std::string& names, std::function<void()> set, const std::string& help);
  Option flag(const std::string& names, bool& value, const std::string& help);
  Option option(const std::string& names, const std::string& value_name, Parser parser, const std::string& help);
  Option text(const std::string& names, const std::string& value_name, std::string& value, const std::string& help);
  Option texts(const std::string& names, const std::string& value_name, std::vector<std::string>& values,
               const std::string& help);
  Option size(const std::string& names, std::uint64_t& bytes, const std::string& help);
  Option duration(const std::string& names, Nanos& value, const std::string& help);
  template <std::integral T>
  Option count(const std::string& names, T& value, const std::string& help, std::uint64_t least = 0,
               std::uint64_t most = std::numeric_limits<T>::max()) {
    const auto parse = [&value, least, most](const std::string& word) {
      value = static_cast<T>(parse_count(word, least, most));
    };
    return option(names, "N", parse, help);
  }

 private:
  CLI::App* app_;
  Action* chosen_;
};

// Parses the command line that `define` describes and runs the chosen action. Errors become one message and the exit
// status: 1 for Error, 2 for UsageError.
int run(const std::string& program, const std::string& description, int argc, char** argv,
        const std::function<void(Command)>& define);

}  // namespace rocesniff::cli
