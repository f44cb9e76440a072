#include "rocesniff/cli/command.h"

#include <CLI/CLI.hpp>
#include <cstdio>

#include "rocesniff/base/error.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/version.h"

namespace rocesniff::cli {

Option Option::required() { return Option(option_->required()); }

Option Option::repeatable() {
  if (option_->get_positional()) return Option(option_->expected(1, -1)->allow_extra_args()->take_all());
  return Option(option_->take_all());
}

Option Option::shown_default(const std::string& text) { return Option(option_->default_str(text)); }
Option Option::group(const std::string& heading) { return Option(option_->group(heading)); }

Command Command::subcommand(const std::string& name, const std::string& description) {
  app_->require_subcommand(0, 1);
  return {app_->add_subcommand(name, description)->footer(""), chosen_};
}

void Command::footer(const std::string& text) { app_->footer(text); }

void Command::on_run(Action action) {
  // A subcommand's callback runs before its parent's.
  app_->callback([chosen = chosen_, action = std::move(action)] {
    if (!*chosen) *chosen = action;
  });
}

Option Command::flag(const std::string& names, std::function<void()> set, const std::string& help) {
  return Option(app_->add_flag_callback(names, std::move(set), help));
}

Option Command::flag(const std::string& names, bool& value, const std::string& help) {
  return flag(
      names, [&value] { value = true; }, help);
}

Option Command::option(const std::string& names, const std::string& value_name, Parser parser,
                       const std::string& help) {
  const std::string label = names.substr(names.rfind(',') + 1);
  const CLI::callback_t parse_each = [label, parser = std::move(parser)](const CLI::results_t& words) {
    try {
      for (const std::string& word : words) parser(word);
    } catch (const UsageError& error) {
      throw UsageError(label + ": " + error.what());
    }
    return true;
  };
  return Option(app_->add_option(names, parse_each, help)->type_name(value_name)->take_last());
}

Option Command::text(const std::string& names, const std::string& value_name, std::string& value,
                     const std::string& help) {
  return option(
      names, value_name, [&value](const std::string& word) { value = word; }, help);
}

Option Command::texts(const std::string& names, const std::string& value_name, std::vector<std::string>& values,
                      const std::string& help) {
  return option(
             names, value_name, [&values](const std::string& word) { values.push_back(word); }, help)
      .repeatable();
}

Option Command::size(const std::string& names, std::uint64_t& bytes, const std::string& help) {
  return option(
      names, "SIZE", [&bytes](const std::string& word) { bytes = parse_size(word); }, help);
}

Option Command::duration(const std::string& names, Nanos& value, const std::string& help) {
  return option(
      names, "TIME", [&value](const std::string& word) { value = parse_duration(word); }, help);
}

int run(const std::string& program, const std::string& description, int argc, char** argv,
        const std::function<void(Command)>& define) {
  log::set_program(program);
  CLI::App app(description, program);
  app.set_version_flag("--version", program + " " + std::string(version()));
  app.get_formatter()->column_width(34);
  const auto innermost = [&app] {
    const CLI::App* command = &app;
    while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
    return command;
  };
  Command::Action chosen;
  try {
    define(Command(&app, &chosen));
    app.parse(argc, argv);
    if (!chosen) {
      std::fputs(innermost()->help().c_str(), stderr);
      return 2;
    }
    const int status = chosen();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw Error("cannot write to standard output: " + errno_text(errno));
    return status;
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    log::error("{}. See {}{} --help", error.what(), program,
               innermost() == &app ? "" : " " + app.get_subcommands().front()->get_name());
    return 2;
  } catch (const UsageError& error) {
    log::error("{}", error.what());
    return 2;
  } catch (const std::exception& error) {
    log::error("{}", error.what());
    return 1;
  }
}

}  // namespace rocesniff::cli
