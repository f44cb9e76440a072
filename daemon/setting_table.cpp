#include <fmt/core.h>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/pipeline/threads.h"
#include "rocesniff/wire/select.h"
#include "settings.h"

namespace rocesniff::service {
namespace {

using Value = const std::string&;

const std::string& some_text(Value value) {
  if (value.empty()) throw UsageError("it needs a value");
  return value;
}

const std::string& some_path(Value value) {
  if (value == "~" || value.starts_with("~/")) throw UsageError("only a shell knows what ~ means. Write the full path");
  return some_text(value);
}

std::optional<bool> switch_or_auto(Value value) {
  return lowercase(value) == "auto" ? std::nullopt : std::optional(parse_switch(value));
}

log::Format parse_log_format(Value value) {
  if (lowercase(value) == "text") return log::Format::kText;
  if (lowercase(value) == "json") return log::Format::kJson;
  throw UsageError(fmt::format("'{}' is not a log format. Write text or json", value));
}

bool means_none(Value value) { return lowercase(value) == "none" || lowercase(value) == "off"; }

Nanos positive_duration(Value value) {
  const Nanos duration = parse_duration(value);
  if (duration == 0) throw UsageError("it must be longer than 0");
  return duration;
}

std::uint32_t size_within(Value value, std::uint32_t least, std::uint32_t most) {
  const std::uint64_t size = parse_size(value);
  if (size < least || size > most) throw UsageError(fmt::format("{} is not from {} to {} bytes", value, least, most));
  return size;
}

constexpr unsigned kRepeats = Setting::kRepeats, kList = Setting::kList, kReloads = Setting::kReloads;
constexpr unsigned kSource = Setting::kSource, kOutput = Setting::kOutput;

// clang-format off
constexpr Setting kSettings[] = {
  {"Sources", "dev", 'd', "DEV[:PORT]", "", kSource | kList,
   "Sniff this RDMA device: a name, a glob, a netdev or all; repeatable. Default: the only one that can be sniffed",
   [](Settings& s, Value v) { s.pipeline.sources.devices.include.push_back(some_text(v)); }},
  {"Sources", "exclude", 0, "DEV[:PORT]", "", kList,
   "Leave these devices out; repeatable",
   [](Settings& s, Value v) { s.pipeline.sources.devices.exclude.push_back(some_text(v)); }},
  {"Sources", "iface", 'i', "NAME", "", kSource | kList,
   "Capture on this interface with AF_PACKET, for Soft-RoCE or a mirror port; repeatable",
   [](Settings& s, Value v) { s.pipeline.sources.interfaces.push_back(some_text(v)); }},
  {"Sources", "read", 'r', "FILE", "", kSource,
   "Take frames from a file, or - for a pipe, and exit at its end",
   [](Settings& s, Value v) { s.pipeline.sources.file = some_path(v); }},
  {"Sources", "stay", 0, "", "", 0,
   "Keep serving after the end of the file",
   [](Settings& s, Value v) { s.stay = parse_switch(v); }},
  {"Sources", "wait", 0, "on|off|auto", "auto", 0,
   "Retry a port that fails at the start, instead of exiting. auto: under systemd, or if a device is absent while another works or no driver has loaded",
   [](Settings& s, Value v) { s.pipeline.sources.wait = switch_or_auto(v); }},
  {"Sources", "reopen-delay", 0, "TIME", "250ms", 0,
   "The wait before reopening a failed port. It doubles, to at most 32 times this (1,024 if the port cannot be sniffed)",
   [](Settings& s, Value v) { s.pipeline.sources.reopen_delay = std::min(parse_duration(v), kHour); }},
  {"Sources", "udp-port", 0, "N", "", 0,
   "Take this UDP port as RoCEv2, besides 4791",
   [](Settings& s, Value v) { s.pipeline.store.udp_port = parse_count(v, 1, 65535); }},
  {"Sources", "local-net", 0, "CIDR", "", kList | kReloads,
   "Count these addresses as local too, such as containers'; repeatable",
   [](Settings& s, Value v) { wire::add_networks(v, s.pipeline.settings.local_networks); }},

  {"The card", "mode", 0, "auto|full|headers", "auto", 0,
   "Copy whole frames, or headers only. auto: whole frames within the copy budget",
   [](Settings& s, Value v) { s.pipeline.sources.verbs.mode = capture::parse_mode(lowercase(v)); }},
  {"The card", "copy-budget", 0, "RATE", "10Gb/s", 0,
   "The most that a port copies in whole frames, unless the mode is full",
   [](Settings& s, Value v) { s.pipeline.sources.verbs.copy_budget = capture::parse_copy_budget(v); }},
  {"The card", "pcie-budget", 0, "RATE|auto|none", "auto", 0,
   "The most that a port's copies and completions take of PCIe. auto: what the slot has to spare",
   [](Settings& s, Value v) { s.pipeline.sources.verbs.pcie_budget = capture::parse_pcie_budget(v); }},
  {"The card", "rings", 0, "direct|verbs", "direct", 0,
   "Read an mlx5's rings directly, or through libibverbs",
   [](Settings& s, Value v) { s.pipeline.sources.verbs.rings = capture::parse_rings(lowercase(v)); }},
  {"The card", "slice", 0, "SIZE", "192", 0,
   "Bytes copied of a frame that is not copied whole",
   [](Settings& s, Value v) { s.pipeline.sources.verbs.slice = size_within(v, capture::kLeastSlice, capture::kMostSlice); }},
  {"The card", "tx-icrc", 0, "on|off|auto", "auto", 0,
   "Check the ICRC of transmitted frames. auto: once one of the card's copies has passed",
   [](Settings& s, Value v) { s.pipeline.sources.check_tx_icrc = switch_or_auto(v); }},
  {"The card", "guard", 0, "on|off", "on", kReloads,
   "Detach from a port if sniffing raises its stalls, pauses or discards",
   [](Settings& s, Value v) { s.pipeline.settings.guard = parse_switch(v); }},

  {"Files", "dir", 'o', "DIR", "./captures", 0,
   "Where rotating files and incidents go",
   [](Settings& s, Value v) { s.pipeline.store.dir = some_path(v); }},
  {"Files", "write", 'w', "FILE", "", kOutput,
   "Write one file instead, or - to pipe into Wireshark; one source only",
   [](Settings& s, Value v) { s.pipeline.store.file = some_path(v); }},
  {"Files", "no-files", 0, "", "", kOutput,
   "Write no packets: metrics only",
   [](Settings& s, Value v) { s.no_files = parse_switch(v); }},
  {"Files", "snaplen", 's', "N", "", 0,
   "Bytes kept of each packet; 0 keeps all, and more than the slice implies --mode full. Default: headers only",
   [](Settings& s, Value v) { s.pipeline.store.snaplen = size_within(v, 0, 262144); }},
  {"Files", "rotate-size", 0, "SIZE", "256M", kReloads,
   "Start a new file at this size",
   [](Settings& s, Value v) { s.pipeline.store.settings.rotate_size = parse_size(v); store::check(s.pipeline.store); }},
  {"Files", "rotate-time", 0, "TIME", "5m", kReloads,
   "Start a new file after this long; 0 for never",
   [](Settings& s, Value v) { s.pipeline.store.settings.rotate_time = parse_duration(v); }},
  {"Files", "disk-budget", 0, "SIZE", "4G", kReloads,
   "The most that DIR's captures may hold; the oldest go first",
   [](Settings& s, Value v) { s.pipeline.store.settings.disk_budget = parse_size(v); store::check(s.pipeline.store); }},
  {"Files", "write-budget", 0, "RATE", "", kReloads,
   "Bytes a second of ordinary packets to rotating files, or none. Default for live capture: 1G at full speed, then 1M",
   [](Settings& s, Value v) { s.pipeline.store.settings.write_budget = means_none(v) ? 0 : parse_byte_rate(v); }},
  {"Files", "filter", 0, "EXPRESSION", "", kReloads,
   "A tcpdump filter on what is written; metrics still count everything",
   [](Settings& s, Value v) { s.pipeline.store.settings.filter = v; store::check(s.pipeline.store); }},
  {"Files", "incidents", 0, "on|off", "", 0,
   "Save the packets around each failure. Default: on with rotating files",
   [](Settings& s, Value v) { s.incidents = parse_switch(v); }},
  {"Files", "journal-size", 0, "SIZE", "128M", 0,
   "Memory for packets on their way to files and incidents",
   [](Settings& s, Value v) { s.pipeline.store.journal_size = parse_size(v); store::check(s.pipeline.store); }},

  {"Diagnosis", "threshold", 0, "NAME=VALUE", "", kRepeats | kReloads,
   "Change when a finding is raised; repeatable",
   [](Settings& s, Value v) { s.pipeline.settings.analysis.set_threshold(v); }},
  {"Diagnosis", "mute", 0, "KIND|PEER|KIND@PEER", "", kList | kReloads,
   "Neither report nor count these findings; repeatable",
   [](Settings& s, Value v) { s.pipeline.settings.analysis.mute(lowercase(v)); }},
  {"Diagnosis", "expect-dscp", 0, "DSCP", "", kList | kReloads,
   "The lossless class: bulk data outside it, or not ECN-capable, is a finding; repeatable",
   [](Settings& s, Value v) { s.pipeline.settings.analysis.expect_dscp(v); }},
  {"Diagnosis", "max-flows", 0, "N", "262144", 0,
   "One-way flows tracked",
   [](Settings& s, Value v) { s.pipeline.max_flows = parse_count(v, 2, 1 << 24); }},
  {"Diagnosis", "count-mads", 0, "", "", 0,
   "Count this host's management datagrams from the kernel's tracepoints",
   [](Settings& s, Value v) { s.pipeline.count_mads = parse_switch(v); }},

  {"Serving", "listen", 0, "ADDR:PORT", "127.0.0.1:9791", 0,
   "HTTP, or off",
   [](Settings& s, Value v) { serve::check_listen_address(s.server.listen = v); }},
  {"Serving", "tls-cert", 0, "FILE", "", kReloads,
   "Serve HTTPS only, with this PEM certificate",
   [](Settings& s, Value v) { s.tls.certificate = some_path(v); }},
  {"Serving", "tls-key", 0, "FILE", "", kReloads,
   "The certificate's private key",
   [](Settings& s, Value v) { s.tls.key = some_path(v); }},
  {"Serving", "tls-client-ca", 0, "FILE", "", kReloads,
   "Admit only clients whose certificate one of these CAs signed",
   [](Settings& s, Value v) { s.tls.client_ca = some_path(v); }},
  {"Serving", "page", 0, "on|off|auto", "auto", kReloads,
   "Serve the page and /api/, which name processes and peers. auto: on a loopback address",
   [](Settings& s, Value v) { s.server.page = switch_or_auto(v); }},
  {"Serving", "metric-names", 0, "on|off", "on", kReloads,
   "Name processes, jobs and pods in the metrics",
   [](Settings& s, Value v) { s.server.metric_names = parse_switch(v); }},
  {"Serving", "max-qp-series", 0, "N", "250", 0,
   "Flows with series of their own",
   [](Settings& s, Value v) { s.pipeline.max_series = parse_count(v, 0, 100'000); }},
  {"Serving", "control", 0, "PATH", "", 0,
   "The Unix socket for rocesniff, or off. Default: under the runtime directory",
   [](Settings& s, Value v) { s.server.control = some_path(v); }},
  {"Serving", "log-format", 0, "text|json", "text", 0,
   "The form of messages on standard error",
   [](Settings& s, Value v) { s.log_format = parse_log_format(v); }},

  {"CPU", "cpu-budget", 0, "CORES", "2", 0,
   "The most CPU to use; beyond it, capture is intermittent",
   [](Settings& s, Value v) { s.pipeline.cpu_budget = pipeline::parse_cpu_budget(v); }},
  {"CPU", "workers", 0, "N", "", 0,
   "Threads that only decode and check ICRCs. Default: what the budget has to spare",
   [](Settings& s, Value v) { s.pipeline.workers = parse_count(v, 0, 64); }},
  {"CPU", "cpus", 0, "LIST", "", 0,
   "Run only on these CPUs, such as 0-3,8. Default: those near the card",
   [](Settings& s, Value v) { s.cpus = pipeline::parse_cpu_list(v); }},
  {"CPU", "nice", 0, "N", "10", 0,
   "Lower the priority to this nice value",
   [](Settings& s, Value v) { s.nice = static_cast<int>(parse_count(v, 0, 19)); }},

  {"Ending", "count", 'c', "N", "", 0,
   "Exit after this many RDMA packets",
   [](Settings& s, Value v) { s.pipeline.packet_limit = parse_count(v, 1); }},
  {"Ending", "duration", 0, "TIME", "", 0,
   "Exit after this long",
   [](Settings& s, Value v) { s.duration = positive_duration(v); }},
  {"Ending", "summary", 0, "FILE", "", 0,
   "At exit, write the totals there as JSON",
   [](Settings& s, Value v) { s.summary_file = some_path(v); }},
};
// clang-format on

}  // namespace

std::span<const Setting> setting_table() { return kSettings; }

}  // namespace rocesniff::service
