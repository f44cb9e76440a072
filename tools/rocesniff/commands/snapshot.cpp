#include <fmt/core.h>

#include <cstdlib>
#include <memory>
#include <nlohmann/json.hpp>

#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/client.h"

namespace rocesniff::tool {
namespace {

struct SnapshotFlags {
  std::string control;
  std::string note;
  std::string job;
  Nanos timeout = 2 * kMinute;
  bool json = false;
};

std::string snapshot_line(const nlohmann::json& file) {
  const Nanos first = parse_time(file.at("first_time").get<std::string>(), 0);
  const Nanos last = parse_time(file.at("last_time").get<std::string>(), 0);
  std::string line = fmt::format("{}  {}, {} to {} ({})", printable(file.at("path").get<std::string>()),
                                 count_of(file.at("packets"), "packet"), format_time(first, 3), format_time(last, 3),
                                 format_duration(last - first));
  if (file.at("journal_time").is_string()) {
    const Nanos whole_from = parse_time(file.at("journal_time").get<std::string>(), 0);
    if (whole_from > first) line += ", all of them from " + format_time(whole_from, 3);
  }
  return line + "\n";
}

int run_snapshot(const SnapshotFlags& flags) {
  const nlohmann::json request = {{"command", "snapshot"}, {"note", flags.note}, {"job", flags.job}};
  const nlohmann::json answer = serve::ask_daemon(flags.control, request, flags.timeout);
  std::string text;
  for (const nlohmann::json& file : answer.at("files")) text += snapshot_line(file);
  if (text.empty()) log::info("the daemon has seen no RDMA packet yet, so there is nothing to save");
  write_file("-", flags.json ? report::dump(answer) + "\n" : text);
  return 0;
}

}  // namespace

void add_snapshot(cli::Command root) {
  const auto flags = std::make_shared<SnapshotFlags>();
  if (const char* job = std::getenv("SLURM_JOB_ID")) flags->job = job;
  cli::Command command = root.subcommand("snapshot", "Save the running daemon's journal and kept history now");
  command.text("--job", "JOB", flags->job, "The job to list it under").shown_default("$SLURM_JOB_ID");
  command.text("--note", "TEXT", flags->note, "Why it was taken");
  command.duration("--timeout", flags->timeout, "How long to wait for the disk").shown_default("2m");
  command.flag("--json", flags->json, "One JSON object");
  serve::add_control_flag(command, flags->control);
  command.on_run([flags] { return run_snapshot(*flags); });
}

}  // namespace rocesniff::tool
