#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <functional>
#include <memory>

#include "doctor/print.h"
#include "rocesniff/base/log.h"
#include "rocesniff/capture/privileges.h"
#include "rocesniff/cli/command.h"

namespace rocesniff::tool {
namespace doctor {
namespace {

struct DoctorRequest {
  std::vector<std::string> devices;
  bool json = false;
  bool impact = false;
  std::optional<Nanos> duration;
  int rounds = 3;
  capture::VerbsOptions options;
};

HostFacts host_facts() {
  utsname system{};
  uname(&system);
  return {.kernel = fmt::format("{} {} {}", system.sysname, system.release, system.machine),
          .cap_net_raw = capture::has_cap_net_raw(),
          .locked_memory_limit = capture::locked_memory_limit()};
}

// Unlike --dev, a word takes every port that it names: those that cannot be sniffed are the point.
std::vector<capture::RdmaPort> choose_ports(const DoctorRequest& request, HostFacts& host) {
  std::vector<capture::RdmaPort> ports = capture::list_rdma_ports();
  if (request.devices.empty()) {
    host.problems = ports.empty() ? std::vector{capture::explain_no_devices()} : capture::explain_unlisted_devices();
    return ports;
  }
  for (const std::string& word : request.devices) {
    const auto named = [&word](const capture::RdmaPort& port) { return capture::word_names_port(word, port); };
    if (std::none_of(ports.begin(), ports.end(), named)) host.problems.push_back(capture::explain_unmatched(word));
  }
  std::erase_if(ports, [&request](const capture::RdmaPort& port) {
    return std::none_of(request.devices.begin(), request.devices.end(),
                        [&port](const std::string& word) { return capture::word_names_port(word, port); });
  });
  return ports;
}

int run_examinations(const DoctorRequest& request, const HostFacts& host, const std::vector<capture::RdmaPort>& ports) {
  std::vector<Examination> results;
  const auto sniffable = std::ranges::count_if(capture::list_rdma_ports(), &capture::RdmaPort::sniffable);
  for (const capture::RdmaPort& port : ports) {
    results.push_back(examine(port, request.options, request.duration.value_or(kSecond), sniffable));
    if (!request.json) print_text(results.back());
  }
  if (request.json) print_json(host, results);
  if (std::ranges::any_of(results, &Examination::saw_nothing)) return 1;
  const auto working = std::count_if(results.begin(), results.end(), std::mem_fn(&Examination::captures_now));
  const bool all_named_work = host.problems.empty() && working == std::ssize(results);
  return working > 0 && (request.devices.empty() || all_named_work) ? 0 : 1;
}

int run_impact_trials(const DoctorRequest& request, const HostFacts& host, std::vector<capture::RdmaPort> ports) {
  const Nanos phase = request.duration.value_or(2 * kSecond);
  if (phase < 100 * kMillisecond) throw UsageError("--for is too short to compare counters. Give 100ms or more");
  const auto sniffable = std::mem_fn(&capture::RdmaPort::sniffable);
  if (std::any_of(ports.begin(), ports.end(), sniffable)) std::erase_if(ports, std::not_fn(sniffable));
  std::vector<PortImpact> results;
  for (const capture::RdmaPort& port : ports) {
    log::info("{}: {} rounds of {} attached and {} detached; keep the workload steady, and pause any other sniffer",
              port.name.to_string(), request.rounds, format_duration(phase), format_duration(phase));
    results.push_back(measure_impact(port, request.options, request.rounds, phase));
    if (!request.json) print_text(results.back());
  }
  if (request.json) print_json(host, results);
  return results.empty() ? 1 : 0;
}

int run_doctor(const DoctorRequest& request) {
  HostFacts host = host_facts();
  const std::vector<capture::RdmaPort> ports = choose_ports(request, host);
  if (!request.json) print_text(host);
  return request.impact ? run_impact_trials(request, host, ports) : run_examinations(request, host, ports);
}

}  // namespace
}  // namespace doctor

void add_doctor(cli::Command root) {
  const auto request = std::make_shared<doctor::DoctorRequest>();
  capture::VerbsOptions& options = request->options;
  cli::Command command = root.subcommand("doctor", "Say why capture does or does not work on this host, and the fix");
  command.texts("DEV", "DEV[:PORT]", request->devices, "Devices, netdevs or globs; all of them by default");
  command.flag("--json", request->json, "Print one JSON object");
  command.flag("--impact", request->impact, "Alternate attached and detached, and compare the port's counters");
  command.option(
      "--for", "TIME", [request](const std::string& word) { request->duration = parse_duration(word); },
      "How long to watch each port (1s; 0 only attaches), or each phase of --impact (2s)");
  command.count("--rounds", request->rounds, "Rounds of --impact", 3, 1000).shown_default("3");
  command
      .option(
          "--mode", "MODE", [&options](const std::string& word) { options.mode = capture::parse_mode(word); },
          "auto, full or headers, as for rocesniffd")
      .shown_default("auto");
  command
      .option(
          "--copy-budget", "RATE",
          [&options](const std::string& word) { options.copy_budget = capture::parse_copy_budget(word); },
          "As for rocesniffd")
      .shown_default("10Gb/s");
  command.footer("The report holds no addresses and no payload, so it can be pasted into a bug report.");
  command.on_run([request] { return doctor::run_doctor(*request); });
}

}  // namespace rocesniff::tool
