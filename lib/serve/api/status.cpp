#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "rocesniff/base/system.h"
#include "rocesniff/base/version.h"
#include "rocesniff/pipeline/owner_json.h"
#include "rocesniff/report/json.h"
#include "rocesniff/serve/api/views.h"

namespace rocesniff::serve {
namespace {

using nlohmann::json;
using report::or_null;

json card_errors_json(const pipeline::CardErrors& errors) {
  if (errors.from == 0) return nullptr;
  json periods = json::array();
  for (const auto& [from, to, counts] : errors.periods) {
    periods.push_back({{"from", format_time(from)},
                       {"to", format_time(to)},
                       {"timeouts", counts.timeouts},
                       {"retries_exceeded", counts.retries_exceeded},
                       {"rnr_retries_exceeded", counts.rnr_retries_exceeded},
                       {"remote_errors", counts.remote_errors},
                       {"failed_completions", counts.failed_completions}});
  }
  return {{"from", format_time(errors.from)}, {"to", format_time(errors.to)}, {"periods", std::move(periods)}};
}

json port_json(const pipeline::PortStatus& port) {
  const pipeline::CaptureStatus& capture = port.capture;
  json out = json::object();
  out["name"] = port_name(port.device, port.port);
  out["device"] = port.device;
  out["port"] = port.port;
  out["state"] = name(capture.state);
  out["reason"] = or_null(capture.reason);
  out["paused_until"] = capture.paused_until ? json(format_time(*capture.paused_until, 0)) : json();
  out["live"] = capture.live;
  out["description"] = capture.description;
  out["netdev"] = or_null(capture.netdev);
  out["mode"] = or_null(capture.mode);
  out["slicing"] = capture.slicing;
  out["hardware_clock"] = capture.hardware_clock;
  out["queue_depth"] = capture.queue_depth;
  out["reopens"] = capture.reopens;
  out["guard_trips"] = port.guard_trips;
  report::put_verdict(port.verdict, out);
  out["whole_since"] = report::time_or_null(port.whole_since.value_or(0));
  out["partial"] = port.partial;
  out["coverage"]["rx"] = or_null(port.coverage.rx);
  out["coverage"]["tx"] = or_null(port.coverage.tx);
  out["coverage"]["other_functions"] = port.coverage.other_functions;
  out["card_errors"] = card_errors_json(*port.card_errors);
  out["dropped"]["source"] = or_null(capture.dropped);
  out["dropped"]["source_is_upper_bound"] = capture.dropped_is_upper_bound;
  out["dropped"]["writer"] = port.writes.dropped;
  out["written"] = port.writes.written;
  out["skipped"] = port.writes.skipped;
  out["queued"] = port.writes.queued;
  out["flows"] = port.traffic->totals.flows;
  out["totals"] = report::to_json(port.traffic->totals);
  Rates::now({&port, 1}).put(out["per_second"], out["estimated"]);
  return out;
}

json disk_json(const pipeline::DiskStatus& disk) {
  json out = json::object();
  out["files"] = disk.files;
  out["incidents"] = disk.incidents;
  out["folder"] = or_null(disk.folder);
  out["used_bytes"] = disk.writer.disk_bytes + disk.recorder.disk_bytes;
  out["budget_bytes"] = disk.budget;
  out["error"] = or_null(disk.writer.error);
  out["open_files"] = disk.writer.open_files;
  out["thinning"] = disk.writer.thinning;
  out["incidents_saved"] = disk.recorder.saved;
  out["incidents_skipped"] = disk.recorder.skipped;
  return out;
}

}  // namespace

std::string port_name(const std::string& device, int port) { return fmt::format("{}:{}", device, port); }

std::string connection_key(const std::string& device, int port, std::uint64_t id) {
  return fmt::format("{}/{}", port_name(device, port), id);
}

json process_json(const host::Owner* owner) {
  json out = pipeline::owner_json(owner);
  if (owner != nullptr) out["name"] = owner->to_string();
  return out;
}

json status_view(const pipeline::Status& status, const History& history) {
  json ports = json::array();
  std::array<int, 3> active{};
  for (const pipeline::PortStatus& port : status.ports) {
    ports.push_back(port_json(port));
    for (const auto& finding : port.traffic->active_findings) ++active.at(static_cast<std::size_t>(finding.severity));
  }

  json out = json::object();
  out["version"] = version();
  out["host"] = host_name();
  out["pid"] = getpid();
  out["time"] = format_time(status.time);
  out["started"] = format_time(status.started);
  out["uptime_seconds"] = to_seconds(status.time - status.started);
  out["responsive"] = status.responsive && !history.stale();
  out["cpu"]["seconds"] = to_seconds(status.cpu_time);
  out["cpu"]["cores"] = history.latest().cpu_cores;
  out["cpu"]["budget_cores"] = status.cpu_budget;
  analysis::Verdict verdict = status.verdict();
  if (history.stale()) verdict.add(analysis::Verdict::Reason::kNotCapturing, std::nullopt);
  report::put_verdict(verdict, out);
  out["partial"] = status.partial();
  Rates::now(status.ports).put(out["per_second"], out["estimated"]);
  for (std::size_t severity = 0; severity < active.size(); ++severity) {
    out["active_findings"][std::string(name(static_cast<analysis::Severity>(severity)))] = active[severity];
  }
  out["disk"] = disk_json(status.disk);
  out["ports"] = std::move(ports);
  return out;
}

json history_view(const History& history) {
  json out = json::object();
  json& samples = out["samples"] = json::array();
  for (const RateSample& sample : history.samples()) {
    json entry = json::object();
    sample.total.put(entry, entry["estimated"]);
    entry["time"] = format_time(sample.time, 3);
    entry["partial"] = sample.partial;
    samples.push_back(std::move(entry));
  }
  return out;
}

}  // namespace rocesniff::serve
