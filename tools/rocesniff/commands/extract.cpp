#include "rocesniff/store/extract/extract.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "inputs.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/report/report.h"
#include "rocesniff/store/file_name.h"
#include "selection.h"

namespace rocesniff::tool {
namespace {

struct ExtractFlags {
  Inputs inputs;
  std::vector<std::string> dirs;
  std::string device;
  Selection selection;
  Nanos last = -1;
  store::ExtractRequest request{.output = "-"};
};

std::vector<std::string> paths_to_extract_from(const ExtractFlags& flags) {
  std::vector<std::string> paths = flags.dirs;
  paths.insert(paths.end(), flags.inputs.paths.begin(), flags.inputs.paths.end());
  if (paths.empty()) paths.push_back(store::usual_dir());
  return paths;
}

std::optional<Nanos> newest_start(const std::vector<store::CatalogueEntry>& files) {
  std::optional<Nanos> newest;
  for (const store::CatalogueEntry& file : files) newest = std::max(newest, file.start);
  return newest;
}

void tell_result(const store::ExtractResult& result, const std::string& output, std::optional<Nanos> newest) {
  std::string files = count_of(result.files_read, "file");
  if (result.files_skipped > 0)
    files += fmt::format(" ({} outside the time range)", with_commas(result.files_skipped) + " more");
  if (result.packets == 0) {
    log::info("no packet matched in {}{}", files,
              newest ? "; the newest capture starts at " + format_time(*newest, 0) : "");
    return;
  }
  log::info("{} from {}, {} to {}, written to {}", count_of(result.packets, "packet"), files,
            format_time(result.first_time, 3), format_time(result.last_time, 3),
            output == "-" ? "standard output" : output);
  if (result.incomplete) {
    log::warn("some come from files that are thinned or have gaps. {}",
              output == "-" ? "With -w FILE, `report` is told so"
                            : "Keep " + capture::notes_path_of(output) + " beside the result, so that `report` knows");
  }
}

int run_extract(ExtractFlags& flags) {
  store::ExtractRequest& request = flags.request;
  if (request.output == "-" && ::isatty(STDOUT_FILENO) != 0) {
    throw UsageError("a pcap is not for a terminal: give -w FILE, or pipe it, as into `rocesniff read -`");
  }
  request.files = store::catalogue(paths_to_extract_from(flags), flags.device);
  const std::optional<Nanos> newest = newest_start(request.files);
  const Nanos now = system_now();
  // In an old capture, a time of day means the day of the capture.
  flags.selection.resolve_times(std::min(now, newest.value_or(now) + 23 * kHour));
  wire::PacketSelector& selector = request.choice.selector = flags.selection.packets;
  if (flags.last >= 0) {
    if (selector.from != wire::PacketSelector().from) throw UsageError("give either --last or --from");
    selector.from = std::min(now, selector.to) - flags.last;
  }
  request.choice.filter = flags.selection.filter;
  request.udp_port = flags.inputs.udp_port;
  request.analyse = [&flags](const std::vector<std::string>& paths) {
    return report::analyse(paths, {.decode = flags.inputs.decode_options(), .listed = true}).findings;
  };

  const store::ExtractResult result = store::extract(request);
  tell_result(result, request.output, newest);
  return result.damaged ? 1 : 0;
}

}  // namespace

void add_extract(cli::Command root) {
  const auto flags = std::make_shared<ExtractFlags>();
  cli::Command command = root.subcommand("extract", "Write chosen packets from the daemon's files as one pcap");
  command.texts("files", "PATH", flags->inputs.paths,
                "The daemon's folder, or any captures. The default is ./captures, or else /var/lib/rocesniffd");
  command
      .option(
          "--dir", "DIR", [&dirs = flags->dirs](const std::string& dir) { dirs.push_back(dir); }, "The same as a PATH")
      .repeatable();
  command.text("-w,-o,--out", "FILE", flags->request.output, "Where the pcap goes").shown_default("standard output");
  command.text("-d,--dev", "DEV[:PORT]", flags->device, "Only this port's files");
  command.duration("--last", flags->last, "Only this long before now, or before --to");
  command.text("--finding", "FINDING", flags->request.finding,
               "The connections of a finding: its ID, its kind, or its incident's file");
  command.duration("--around", flags->request.around, "How long before and after the finding").shown_default("10s");
  command.flag("--handshake", flags->request.choice.handshake, "With --qp, also the connection's CM messages");
  flags->inputs.add_udp_port_flag(command);
  flags->selection.add_flags(command);
  command.on_run([flags] { return run_extract(*flags); });
}

}  // namespace rocesniff::tool
