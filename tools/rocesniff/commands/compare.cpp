#include <memory>

#include "inputs.h"
#include "rocesniff/base/files.h"
#include "rocesniff/report/compare/comparison.h"
#include "rocesniff/wire/select.h"

namespace rocesniff::tool {
namespace {

struct CompareOptions {
  std::array<std::string, 2> paths;
  std::array<wire::PacketSelector, 2> ends;
  Inputs inputs;
  bool json = false;
  std::size_t limit = 20;
};

int run_compare(const CompareOptions& options) {
  namespace compare = report::compare;
  const compare::Comparison comparison = compare::compare({.paths = options.paths,
                                                           .hosts = {options.ends[0].hosts, options.ends[1].hosts},
                                                           .udp_port = options.inputs.udp_port});
  write_file("-", options.json ? compare::to_json_text(comparison) : compare::to_text(comparison, options.limit));
  return comparison.captures[compare::kA].damaged || comparison.captures[compare::kB].damaged ? 1 : 0;
}

}  // namespace

void add_compare(cli::Command root) {
  const auto options = std::make_shared<CompareOptions>();
  cli::Command command = root.subcommand("compare", "Say what was lost or marked between captures from two hosts");
  command.text("a", "A", options->paths[0], "A capture, or a folder of them, from one end").required();
  command.text("b", "B", options->paths[1], "The same traffic from the other end; the clocks need not agree")
      .required();
  command.flag("--json", options->json, "Print one JSON object");
  command.count("--limit", options->limit, "List at most this many flows and packets in each table")
      .shown_default("20");
  const auto add_end = [&command](const char* name, wire::PacketSelector& end, const char* help) {
    command
        .option(
            name, "ADDRESS", [&end](const std::string& text) { end.add_hosts(text); }, help)
        .repeatable();
  };
  add_end("--at-a", options->ends[0], "A host or network at A's end, if the packets do not show it");
  add_end("--at-b", options->ends[1], "The same for B's end");
  options->inputs.add_udp_port_flag(command);
  command.footer("Example: rocesniff compare node1.pcap node2.pcap");
  command.on_run([options] { return run_compare(*options); });
}

}  // namespace rocesniff::tool
