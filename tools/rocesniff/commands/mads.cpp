#include <fmt/core.h>
#include <pthread.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"
#include "rocesniff/cli/command.h"
#include "rocesniff/host/mad_trace.h"
#include "rocesniff/wire/mad.h"

namespace rocesniff::tool {
namespace {

struct MadsOptions {
  std::string device;
  std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
  Nanos duration = 0;
  bool json = false;
};

wire::MadHeader header_of(const host::TracedMad& mad) {
  return {.mgmt_class = mad.mgmt_class, .method = mad.method, .status = mad.status, .attr_id = mad.attr_id};
}

std::string traced_mad_line(const host::TracedMad& mad) {
  const wire::MadHeader header = header_of(mad);
  std::string line = fmt::format("{} {}:{} {} {} tid {:#018x}", format_time(mad.time, 6), mad.device, mad.port,
                                 mad.sent ? "tx" : "rx", wire::mad_name(header), mad.transaction);
  if (mad.attr_mod != 0) line += fmt::format(" modifier {:#x}", mad.attr_mod);
  if (mad.peer_lid != 0) line += fmt::format(" {} lid:{}", mad.sent ? "to" : "from", mad.peer_lid);
  if (header.error() != 0) line += fmt::format(" status {:#06x} {}", header.error(), wire::mad_error_name(header));
  return std::string(trim(line)) + (mad.resent ? " (resent)" : "");
}

std::string traced_mad_json(const host::TracedMad& mad) {
  return nlohmann::ordered_json{{"time", format_time(mad.time)},
                                {"device", mad.device},
                                {"port", mad.port},
                                {"direction", mad.sent ? "tx" : "rx"},
                                {"name", wire::mad_name(header_of(mad))},
                                {"class", mad.mgmt_class},
                                {"class_version", mad.class_version},
                                {"method", mad.method},
                                {"status", mad.status},
                                {"attr_id", mad.attr_id},
                                {"attr_modifier", mad.attr_mod},
                                {"transaction_id", fmt::format("{:#018x}", mad.transaction)},
                                {"qp", mad.qp},
                                {"peer_qp", mad.peer_qp},
                                {"peer_lid", mad.peer_lid},
                                {"resent", mad.resent}}
      .dump();
}

// Taken in turn instead of by a handler, so that the trace instance is removed however the command is ended.
sigset_t hold_ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

int show_mads(const MadsOptions& options) {
  constexpr timespec kBetweenLooks = {.tv_sec = 0, .tv_nsec = 100 * kMillisecond};
  const sigset_t ending_signals = hold_ending_signals();
  std::error_code unreadable;
  if (!options.device.empty() && !std::filesystem::exists("/sys/class/infiniband/" + options.device, unreadable))
    log::warn("there is no RDMA device {} now. `rdma link` lists them", options.device);
  host::MadTrace trace;
  log::info("tracing this host's management datagrams; Ctrl-C ends it");

  const Nanos start = steady_now();
  std::uint64_t shown = 0;
  for (bool last_look = false; !last_look && shown < options.count;) {
    last_look = sigtimedwait(&ending_signals, nullptr, &kBetweenLooks) > 0 ||
                (options.duration > 0 && steady_now() - start >= options.duration);
    trace.drain([&](const host::TracedMad& mad) {
      if (shown == options.count || (!options.device.empty() && mad.device != options.device)) return;
      std::puts((options.json ? traced_mad_json(mad) : traced_mad_line(mad)).c_str());
      ++shown;
    });
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) break;
  }
  if (errno == EPIPE) std::clearerr(stdout);  // The reader has had enough, as `head` does.
  log::info("{} shown", count_of(shown, "datagram"));
  if (const std::uint64_t lost = trace.lost())
    log::warn("the kernel's buffer had no room for {} more", with_commas(lost));
  return 0;
}

}  // namespace

void add_mads(cli::Command root) {
  const auto options = std::make_shared<MadsOptions>();
  cli::Command command = root.subcommand("mads", "Show this host's management datagrams, live, on any card");
  command.text("-d,--dev", "DEV", options->device, "Only this RDMA device");
  command.count("-c,--count", options->count, "Exit after this many", 1);
  command.duration("--duration", options->duration, "Exit after this long");
  command.flag("--json", options->json, "Print an object a line");
  command.footer("It reads the kernel's ib_mad tracepoints, so it needs root, and shows headers but not bodies.");
  command.on_run([options] { return show_mads(*options); });
}

}  // namespace rocesniff::tool
