#include <memory>
#include <nlohmann/json.hpp>

#include "live/table_choice.h"
#include "live/wording.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/client.h"

namespace rocesniff::tool {
namespace {

constexpr std::size_t kFlowsAtOnce = 1000;

struct FlowsOptions {
  live::TableChoice choice;
  std::size_t limit = kFlowsAtOnce;
  bool all = false;
  bool json = false;
};

void print_flows(const nlohmann::json& answer, bool as_json, bool heading) {
  live::Lines lines;
  if (as_json) {
    for (const nlohmann::json& row : live::rows_of(answer)) lines.push_back({report::dump(row)});
  } else {
    lines = live::connection_table(answer, live::kAnyWidth);
    if (!heading) lines.erase(lines.begin());
  }
  live::print_lines(lines);
}

void print_every_flow(const FlowsOptions& options) {
  if (!options.choice.group.empty() || options.choice.reverse || options.choice.sort != live::TableChoice().sort ||
      options.limit != kFlowsAtOnce) {
    throw UsageError(
        "--all lists every connection by port and id, so it does not go with --sort, --reverse, --group or --limit");
  }
  nlohmann::json request = options.choice.request(kFlowsAtOnce);
  request["sort"] = "id";
  while (true) {
    const nlohmann::json answer = serve::ask_daemon(options.choice.control, request);
    print_flows(answer, options.json, !request.contains("after"));
    if (live::rows_of(answer).size() == answer.at("matched")) return;
    request["after"] = live::rows_of(answer).back().at("key");
  }
}

void print_first_flows(const FlowsOptions& options) {
  const nlohmann::json answer = serve::ask_daemon(options.choice.control, options.choice.request(options.limit));
  print_flows(answer, options.json, true);
  if (live::rows_of(answer).size() < answer.at("matched")) {
    log::info("these are the first {} of {}. Use --filter{} for the others.", with_commas(live::rows_of(answer).size()),
              with_commas(answer.at("matched")), options.choice.group.empty() ? " or --all" : "");
  }
}

int run_flows(const FlowsOptions& options) {
  options.all ? print_every_flow(options) : print_first_flows(options);
  const auto notice = live::partial_notice(serve::ask_daemon(options.choice.control, {{"command", "status"}}));
  if (notice) log::warn("{}", *notice);
  return 0;
}

}  // namespace

void add_flows(cli::Command root) {
  const auto options = std::make_shared<FlowsOptions>();
  cli::Command command = root.subcommand("flows", "List the running daemon's connections, the most troubled first");
  options->choice.add_flags(command);
  command.count("-n,--limit", options->limit, "Only the first N", 1, kFlowsAtOnce);
  command.flag("--all", options->all, "Every connection, by port and id");
  command.flag("--json", options->json, "A JSON object on each line");
  command.on_run([options] { return run_flows(*options); });
}

}  // namespace rocesniff::tool
