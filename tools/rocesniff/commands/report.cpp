#include "rocesniff/report/report.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "inputs.h"
#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/system.h"
#include "rocesniff/wire/select.h"
#include "saved_findings.h"

namespace rocesniff::tool {
namespace {

struct ReportFlags {
  Inputs inputs;
  report::Options options;
  wire::LocalIdentity local;
  bool json = false;
  bool all = false;
  bool require_healthy = false;
  std::string html;
};

report::TextOptions suited_to_terminal(bool everything) {
  report::TextOptions options{.everything = everything};
  if (const auto columns = terminal_columns(STDOUT_FILENO)) options.width = std::clamp<std::size_t>(*columns, 40, 120);
  options.colour = ::isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  return options;
}

int run_report(ReportFlags& flags) {
  if (flags.json && flags.html == "-") throw UsageError("--json and --html - would both write to standard output");
  check_outputs({{"--html", flags.html, Content::kText}}, flags.inputs.paths);
  flags.options.decode = flags.inputs.decode_options();
  flags.options.decode.local = flags.local;
  flags.options.plots = !flags.html.empty();
  report::Report result = report::analyse(flags.inputs.paths, flags.options);
  for (const std::string& path : flags.inputs.paths) add_saved_findings(path, flags.options.settings, result);
  if (!flags.html.empty()) write_file(flags.html, report::to_html(result));
  if (flags.html != "-") {
    write_file("-", flags.json ? report::to_json_text(result) : report::to_text(result, suited_to_terminal(flags.all)));
  }
  if (result.damaged) return 1;
  return flags.require_healthy && result.verdict().result() != analysis::Verdict::Result::kHealthy ? 3 : 0;
}

std::string thresholds_help() {
  std::string text = "Thresholds, with their defaults:\n";
  for (const analysis::ThresholdInfo& threshold : analysis::threshold_table()) {
    text += fmt::format("  {:<28} {}\n", fmt::format("{}={}", threshold.name, threshold.value_in({})), threshold.help);
  }
  return text;
}

}  // namespace

void add_report(cli::Command root) {
  const auto flags = std::make_shared<ReportFlags>();
  analysis::Settings& settings = flags->options.settings;
  cli::Command command = root.subcommand("report", "Say which connections in a capture are suffering, and why");
  flags->inputs.add_flags(command);
  command.flag("--json", flags->json, "Print one JSON object, with every connection and finding");
  command.text("--html", "OUT", flags->html, "Also write a page with charts, which works offline");
  command.flag("-a,--all", flags->all, "Print every finding and connection, not one screen");
  command.flag("--require-healthy", flags->require_healthy, "Exit with status 3 unless the verdict is healthy");
  command
      .option(
          "--local-net", "NETWORK",
          [&local = flags->local](const std::string& list) { wire::add_networks(list, local.networks); },
          "Addresses of the host that took the capture, which give packets a direction")
      .repeatable();
  command
      .option(
          "--threshold", "NAME=VALUE", [&settings](const std::string& word) { settings.set_threshold(word); },
          "Change when a finding is raised; see below")
      .repeatable();
  command
      .option(
          "--mute", "KIND[@PEER]", [&settings](const std::string& word) { settings.mute(word); },
          "Leave out the findings of a kind, of a peer, or of both")
      .repeatable();
  command.option(
      "--expect-dscp", "LIST", [&settings](const std::string& word) { settings.expect_dscp(word); },
      "The DSCP values that bulk data should have, such as 26");
  command.count("--max-flows", flags->options.max_flows, "One-way flows tracked at once", 2, 1U << 24)
      .shown_default(std::to_string(analysis::kDefaultMaxFlows));
  command.footer(thresholds_help());
  command.on_run([flags] { return run_report(*flags); });
}

}  // namespace rocesniff::tool
