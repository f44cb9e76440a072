#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "live/wording.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/signals.h"
#include "rocesniff/base/text.h"
#include "rocesniff/cli/command.h"
#include "rocesniff/pipeline/pipeline.h"
#include "rocesniff/pipeline/threads.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/api/views.h"

namespace rocesniff::tool {
namespace {

struct CheckFlags {
  pipeline::Options options{.settings = {.guard = true}, .store = {.output = store::Output::kNone, .incidents = false}};
  Nanos duration = kMinute;
  bool json = false;
  bool require_healthy = false;
};

struct Trial {
  std::shared_ptr<const pipeline::Status> last;
  pipeline::FindingList findings;  // The worst first.
  double seconds = 0;
  double cores = 0;
  std::uint64_t peak_memory = 0;
  analysis::Verdict verdict;
  std::string summary;
};

void judge(Trial& trial) {
  using Result = analysis::Verdict::Result;
  analysis::Verdict& verdict = trial.verdict;
  for (const pipeline::PortStatus& port : trial.last->ports) verdict.merge(port.overall_verdict);
  const auto is_problem = [](const auto& entry) { return entry->finding.severity > analysis::Severity::kInfo; };
  const auto problems = std::count_if(trial.findings.begin(), trial.findings.end(), is_problem);
  if (problems > 0) {
    trial.summary = fmt::format("{} found.", count_of(problems, "problem"));
  } else if (verdict.packets() == 0) {
    trial.summary = "No RDMA packet was seen. If there was traffic, rocesniff doctor says why.";
  } else {
    trial.summary = fmt::format("No problem in {}{}.", count_of(verdict.packets(), "packet"),
                                verdict.result() == Result::kInconclusive ? ", but one may have gone unseen" : "");
  }
  if (!verdict.not_judged().empty()) trial.summary += fmt::format(" Not judged: {}.", verdict.not_judged_text());
}

Trial run_trial(const CheckFlags& flags) {
  pipeline::run_modestly(pipeline::kDefaultNice, std::nullopt);
  Signals signals;
  const std::unique_ptr<pipeline::Pipeline> pipeline = pipeline::Pipeline::make(flags.options);
  pipeline->start();
  log::info("watching for {}; nothing is written", format_duration(flags.duration));
  const Nanos began = steady_now();
  const Nanos cpu_before = process_cpu_time();
  while (steady_now() - began < flags.duration && !signals.stop_asked() && !signals.take_hangup()) {
    pipeline->step(signals.fd());
  }

  Trial trial;
  trial.seconds = to_seconds(steady_now() - began);
  trial.cores = to_seconds(process_cpu_time() - cpu_before) / trial.seconds;
  trial.last = pipeline->stop();
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  trial.peak_memory = usage.ru_maxrss * kKiB;
  trial.findings = *trial.last->findings;
  std::sort(trial.findings.begin(), trial.findings.end(),
            [](const auto& a, const auto& b) { return analysis::worse(a->finding, b->finding); });
  judge(trial);
  return trial;
}

nlohmann::json mean_rates(const pipeline::PortStatus& port) {
  nlohmann::json out = nlohmann::json::object();
  serve::Rates::since_start(port).put(out["per_second"], out["estimated"]);
  return out;
}

void print_trial(const Trial& trial) {
  constexpr std::size_t kMostShown = 10;
  fmt::print("Verdict: {}. {}\n", name(trial.verdict.result()), trial.summary);
  for (std::size_t i = 0; i < std::min(kMostShown, trial.findings.size()); ++i) {
    const pipeline::LoggedFinding& entry = *trial.findings[i];
    const analysis::Finding& finding = entry.finding;
    fmt::print("\n{} {} on {}:{}\n  {}\n", analysis::name(finding.severity), analysis::name(finding.kind),
               printable(entry.device), entry.port, printable(finding.summary));
    if (entry.owner) fmt::print("  Process: {}\n", entry.owner->to_string());
    fmt::print("  Next: {}\n", printable(finding.advice));
  }
  if (trial.findings.size() > kMostShown) fmt::print("\n--json lists all {} findings.\n", trial.findings.size());

  const auto share = [](std::optional<double> part) { return part ? fmt::format("{:.1f}%", 100 * *part) : "unknown"; };
  constexpr const char* kRow = "{:<14} {:>14} {:>9} {:>9} {:>14}\n";
  fmt::print("\n");
  fmt::print(kRow, "PORT", "PACKETS SEEN", "RX SEEN", "TX SEEN", "DROPPED");
  for (const pipeline::PortStatus& port : trial.last->ports) {
    const nlohmann::json rates = mean_rates(port);
    fmt::print(kRow, fmt::format("{}:{}", printable(port.device), port.port), with_commas(port.traffic->totals.packets),
               share(port.overall_coverage.rx), share(port.overall_coverage.tx),
               port.capture.dropped ? with_commas(*port.capture.dropped) : "unknown");
    fmt::print("  It carried {}\n", live::rates_text(rates));
    if (const auto& crossed = port.capture.pcie_bytes) {
      const auto& budget = port.capture.pcie_budget;
      fmt::print("  Sniffing took {} of PCIe{}.\n", format_bit_rate(static_cast<double>(*crossed) / trial.seconds),
                 budget ? ", where it may take " + format_bit_rate(*budget) : "; the slot's speed is unknown");
    }
    if (port.guard_trips > 0) fmt::print("  Sniffing harmed this port, so the guard detached from it.\n");
  }
  fmt::print("\nCost: {:.1f}% of a core and {} of memory, over {:.0f} s.\n", 100 * trial.cores,
             format_size(trial.peak_memory), trial.seconds);
}

void print_trial_as_json(const Trial& trial) {
  using nlohmann::json;
  using report::or_null;
  json out = {{"summary", trial.summary},
              {"seconds", trial.seconds},
              {"cost", {{"cores", trial.cores}, {"peak_memory_bytes", trial.peak_memory}}},
              {"ports", json::array()},
              {"findings", json::array()}};
  report::put_verdict(trial.verdict, out);
  for (const pipeline::PortStatus& port : trial.last->ports) {
    out["ports"].push_back(
        {{"device", port.device},
         {"port", port.port},
         {"totals", report::to_json(port.traffic->totals)},
         {"coverage", {{"rx", or_null(port.overall_coverage.rx)}, {"tx", or_null(port.overall_coverage.tx)}}},
         {"dropped", or_null(port.capture.dropped)},
         {"pcie",
          {{"bytes", or_null(port.capture.pcie_bytes)},
           {"budget_bytes_per_second", or_null(port.capture.pcie_budget)}}},
         {"guard_trips", port.guard_trips}});
    out["ports"].back().update(mean_rates(port));
    report::put_verdict(port.overall_verdict, out["ports"].back());
  }
  for (const auto& entry : trial.findings) {
    json& finding = out["findings"].emplace_back(report::to_json(entry->finding));
    finding["device"] = entry->device;
    finding["port"] = entry->port;
    finding["process"] = serve::process_json(entry->owner.get());
  }
  fmt::print("{}\n", report::dump(out, 2));
}

}  // namespace

void add_check(cli::Command root) {
  const auto flags = std::make_shared<CheckFlags>();
  pipeline::Options& options = flags->options;
  pipeline::Sources& sources = options.sources;
  cli::Command check =
      root.subcommand("check", "Watch this host for a while, writing nothing; give a verdict and the cost");
  check.duration("--for", flags->duration, "How long to watch").shown_default("60s");
  check.texts("-d,--dev", "DEV[:PORT]", sources.devices.include, "Only these RDMA devices").shown_default("all");
  check.texts("--exclude", "DEV[:PORT]", sources.devices.exclude, "Leave these devices out");
  check.texts("-i,--iface", "NAME", sources.interfaces, "Capture on this interface with AF_PACKET instead");
  check
      .option(
          "--mode", "auto|full|headers",
          [&sources](const std::string& word) { sources.verbs.mode = capture::parse_mode(word); },
          "How much of each frame the card copies")
      .shown_default("auto");
  check
      .option(
          "--cpu-budget", "CORES",
          [&options](const std::string& word) { options.cpu_budget = pipeline::parse_cpu_budget(word); },
          "The most CPU to use")
      .shown_default("2");
  check
      .option(
          "--expect-dscp", "DSCP", [&options](const std::string& word) { options.settings.analysis.expect_dscp(word); },
          "The lossless class, which bulk data should use")
      .repeatable();
  check.flag("--json", flags->json, "Print one JSON object");
  check.flag("--require-healthy", flags->require_healthy, "Exit with status 3 unless the verdict is healthy");
  check.on_run([flags, &sources] {
    if (flags->duration == 0) throw UsageError("--for: nothing can be seen in no time. Try 60s");
    if (sources.devices.include.empty() && sources.interfaces.empty()) sources.devices.include = {"all"};
    sources.wait = false;
    const Trial trial = run_trial(*flags);
    flags->json ? print_trial_as_json(trial) : print_trial(trial);
    return flags->require_healthy && trial.verdict.result() != analysis::Verdict::Result::kHealthy ? 3 : 0;
  });
}

}  // namespace rocesniff::tool
