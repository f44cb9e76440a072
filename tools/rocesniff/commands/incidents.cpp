#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <nlohmann/json.hpp>

#include "inputs.h"
#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/cli/command.h"
#include "rocesniff/report/json.h"
#include "rocesniff/store/incident.h"

namespace rocesniff::tool {
namespace {

struct IncidentsFlags {
  std::string dir;
  Nanos from = 0;
  Nanos to = std::numeric_limits<Nanos>::max();
  Nanos last = -1;
  std::optional<wire::Network> peer;
  std::string job;
  std::string kind;
  bool json = false;
};

bool involves(const store::Incident& incident, const wire::Network& hosts) {
  const auto among = [&hosts](const std::optional<wire::Address>& address) {
    return address && hosts.contains(*address);
  };
  return among(incident.peer) || std::any_of(incident.connections.begin(), incident.connections.end(),
                                             [&among](const auto& each) { return among(each.a) || among(each.b); });
}

bool is_listed(const store::Incident& incident, const IncidentsFlags& flags) {
  // The trouble may have begun long before; and a replayed capture has other times than the day it was saved on.
  const auto within = [&flags](Nanos first, Nanos last) { return last >= flags.from && first <= flags.to; };
  return (within(incident.time, std::max(incident.time, incident.last_time)) ||
          within(incident.name.time, incident.name.time)) &&
         (!flags.peer || involves(incident, *flags.peer)) &&
         (flags.job.empty() || flags.job == incident.job || incident.job.ends_with("/" + flags.job) ||
          flags.job == incident.pod_uid || flags.job == incident.process) &&
         (flags.kind.empty() || flags.kind == incident.kind || flags.kind == incident.name.label);
}

std::string incident_json(const store::Incident& incident) {
  nlohmann::json object = incident.json.empty() ? nlohmann::json::object() : nlohmann::json::parse(incident.json);
  object.emplace("kind", incident.kind);
  object.emplace("time", format_time(incident.time));
  object["path"] = incident.pcap_path;
  object["bytes"] = incident.size;
  return report::dump(object) + "\n";
}

std::string incident_text(const store::Incident& incident) {
  std::string heading = fmt::format("{}  {:7}  {}  {}:{}", format_time(incident.time, 3), name(incident.severity),
                                    incident.kind, incident.name.device, incident.name.port);
  if (incident.peer) heading += "  peer " + incident.peer->to_string();
  if (!incident.job.empty()) heading += "  job " + incident.job;
  if (!incident.process.empty()) heading += "  " + incident.process;
  std::string text = printable(heading) + "\n";
  const std::string summary = incident.json.empty() ? "Its JSON file is missing or damaged." : incident.summary;
  if (!summary.empty()) text += "  " + printable(summary) + "\n";
  const std::string packets = incident.json.empty() ? "" : count_of(incident.packets, "packet") + ", ";
  return text + fmt::format("  {} ({}{})\n", printable(incident.pcap_path), packets, format_size(incident.size));
}

int run_incidents(IncidentsFlags& flags) {
  if (flags.last >= 0) {
    if (flags.from != 0) throw UsageError("give either --last or --from");
    flags.from = std::min(system_now(), flags.to) - flags.last;
  }
  if (flags.from > flags.to) throw UsageError("--from is later than --to");
  flags.dir = daemon_folder(flags.dir);

  std::vector<store::Incident> incidents = store::list_incidents(flags.dir);
  std::stable_sort(incidents.begin(), incidents.end(), [](const auto& a, const auto& b) { return a.time < b.time; });
  std::string text;
  for (const store::Incident& incident : incidents) {
    if (is_listed(incident, flags)) text += flags.json ? incident_json(incident) : incident_text(incident);
  }
  if (incidents.empty()) {
    log::info("no incidents in {}", flags.dir);
  } else if (text.empty()) {
    log::info("none matches, of {} in {}", count_of(incidents.size(), "incident"), flags.dir);
  }
  write_file("-", text);
  return 0;
}

}  // namespace

void add_incidents(cli::Command root) {
  const auto flags = std::make_shared<IncidentsFlags>();
  const auto time_into = [](Nanos& time) {
    return [&time](const std::string& text) { time = parse_time(text, system_now()); };
  };
  const auto take_peer = [flags](const std::string& text) {
    flags->peer = wire::Network::parse(text);
    if (!flags->peer) throw UsageError("'" + text + "' is not an address such as 192.0.2.1, 192.0.2.0/24 or lid:14");
  };
  const auto take_kind = [flags](const std::string& text) {
    if (text != store::kSnapshotLabel && !analysis::parse_kind(text)) {
      throw UsageError("'" + text + "' is neither 'snapshot' nor a kind of finding, such as peer_silent");
    }
    flags->kind = text;
  };
  cli::Command command = root.subcommand("incidents", "List the saved incidents and snapshots, the latest last");
  command.text("folder", "DIR", flags->dir,
               "The daemon's folder. The default is ./captures, or else /var/lib/rocesniffd");
  command.text("--dir", "DIR", flags->dir, "The same");
  command.duration("--last", flags->last, "Only this long before now, or before --to");
  command.option("--from", "TIME", time_into(flags->from), "Not before this time: 2026-01-02T03:04:05Z, or 03:04; UTC");
  command.option("--to", "TIME", time_into(flags->to), "Not after this time");
  command.option("--peer,--host", "ADDRESS", take_peer, "With this IP address, network, GID or lid:N at either end");
  command.text("--job", "JOB", flags->job, "Of this Slurm job, pod or command");
  command.option("--kind", "KIND", take_kind, "A kind of finding, or snapshot");
  command.flag("--json", flags->json, "A JSON object on each line");
  command.on_run([flags] { return run_incidents(*flags); });
}

}  // namespace rocesniff::tool
