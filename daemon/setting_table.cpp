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
   "Sniff this RDMA device with verbs; repeatable. Takes all, globs and netdev names. Default: the only one that can be sniffed",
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
   "Keep trying a port that cannot be opened at the start, instead of exiting. auto: under systemd, and for an absent device while another works or no driver has loaded",
   [](Settings& s, Value v) { s.pipeline.sources.wait = switch_or_auto(v); }},
  {"Sources", "reopen-delay", 0, "TIME", "250ms", 0,
   "The wait before a failed port is opened again; it doubles, up to 32 times this, or 1,024 times for a port that cannot be sniffed",
   [](Settings& s, Value v) { s.pipeline.sources.reopen_delay = std::min(parse_duration(v), kHour); }},
  {"Sources", "udp-port", 0, "N", "", 0,
   "Take this UDP port as RoCEv2, besides 4791",
   [](Settings& s, Value v) { s.pipeline.store.udp_port = parse_count(v, 1, 65535); }},
  {"Sources", "local-net", 0, "CIDR", "", kList | kReloads,
   "Addresses that are this host's too, such as its containers', so that their packets get a direction; repeatable",
   [](Settings& s, Value v) { wire::add_networks(v, s.pipeline.settings.local_networks); }},

  {"The card", "mode", 0, "auto|full|headers", "auto", 0,
   "Copy whole frames, only their heads, or whole frames while the copy budget lasts",
   [](Settings& s, Value v) { s.pipeline.sources.verbs.mode = capture::parse_mode(lowercase(v)); }},
  {"The card", "copy-budget", 0, "RATE", "10Gb/s", 0,
   "The most that a port copies in whole frames, unless the mode is full",
   [](Settings& s, Value v) { s.pipeline.sources.verbs.copy_budget = capture::parse_copy_budget(v); }},
  {"The card", "slice", 0, "SIZE", "192", 0,
   "Bytes that the card keeps of a sliced frame",
   [](Settings& s, Value v) { s.pipeline.sources.verbs.slice = size_within(v, capture::kLeastSlice, capture::kMostSlice); }},
  {"The card", "tx-icrc", 0, "on|off|auto", "auto", 0,
   "Check the ICRC of transmitted frames. auto: once one of the card's copies has passed",
   [](Settings& s, Value v) { s.pipeline.sources.check_tx_icrc = switch_or_auto(v); }},
  {"The card", "guard", 0, "on|off", "off", kReloads,
   "Detach from a port whose stalls, pauses or discards rise while it is sniffed and fall when it is not",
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
  {"Files", "write-budget", 0, "RATE", "none", kReloads,
   "Bytes a second of ordinary packets to disk; beyond it only notable ones are written",
   [](Settings& s, Value v) { s.pipeline.store.settings.write_budget = means_none(v) ? 0 : parse_byte_rate(v); }},
  {"Files", "filter", 0, "EXPRESSION", "", kReloads,
   "A tcpdump filter on what is written, as the trailing words are; the metrics still count everything",
   [](Settings& s, Value v) { s.pipeline.store.settings.filter = v; store::check(s.pipeline.store); }},
  {"Files", "incidents", 0, "on|off", "", 0,
   "The flight recorder. Default: on with rotating files",
   [](Settings& s, Value v) { s.incidents = parse_switch(v); }},
  {"Files", "journal-size", 0, "SIZE", "128M", 0,
   "Memory for packets on their way to the disk, and for the flight recorder",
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
  {"Serving", "page", 0, "on|off|auto", "auto", kReloads,
   "Serve the page and /api/, which name processes and peers. auto: on a loopback address",
   [](Settings& s, Value v) { s.server.page = switch_or_auto(v); }},
  {"Serving", "max-qp-series", 0, "N", "250", 0,
   "Flows with series of their own",
   [](Settings& s, Value v) { s.pipeline.max_series = parse_count(v, 0, 100'000); }},
  {"Serving", "control", 0, "PATH", "", 0,
   "The Unix socket for rocesniff, or off. Default: under the runtime directory",
   [](Settings& s, Value v) { s.server.control = some_path(v); }},

  {"CPU", "cpu-budget", 0, "CORES", "2", 0,
   "The most CPU that the whole daemon uses; beyond it, it captures in windows",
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
