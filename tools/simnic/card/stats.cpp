#include <fmt/format.h>

#include <algorithm>

#include "card/cpu_account.h"
#include "card/host.h"

namespace rocesniff::simnic {
namespace {

constexpr std::pair<std::string_view, std::uint64_t PortStats::*> kPortCounts[] = {
    {"delivered", &PortStats::delivered},
    {"dropped", &PortStats::dropped},
    {"oversized", &PortStats::oversized},
    {"unseen", &PortStats::unseen},
    {"polled", &PortStats::polled},
    {"copied_bytes", &PortStats::copied_bytes},
    {"attaches", &PortStats::attaches},
    {"attached", &PortStats::attached},
    {"posted", &PortStats::posted},
    {"paused_ns", &PortStats::paused},
    {"counter_commands", &PortStats::counter_commands},
    {"ethtool_reads", &PortStats::ethtool_reads}};

struct LiveObjects {
  std::uint64_t pds = 0, mrs = 0, channels = 0, cqs = 0, qps = 0, flows = 0;
};

LiveObjects live_objects(const Context& context) {
  return {context.pds.size(), context.mrs.size(), context.channels.size(),
          context.cqs.size(), context.qps.size(), context.flows.size()};
}

constexpr std::pair<std::string_view, std::uint64_t LiveObjects::*> kLiveCounts[] = {
    {"pds", &LiveObjects::pds}, {"mrs", &LiveObjects::mrs}, {"channels", &LiveObjects::channels},
    {"cqs", &LiveObjects::cqs}, {"qps", &LiveObjects::qps}, {"flows", &LiveObjects::flows}};

template <typename T, typename Table>
void add_counts(T& total, const T& part, const Table& table) {
  for (const auto& [name, field] : table) total.*field += part.*field;
}

template <typename T, typename Table>
std::string counts_json(const T& counts, const Table& table) {
  std::string text;
  for (const auto& [name, field] : table) text += fmt::format(R"("{}": {}, )", name, counts.*field);
  return text;
}

void add_port(PortStats& total, const PortStats& port) {
  add_counts(total, port, kPortCounts);
  if (port.first_frame != 0 && (total.first_frame == 0 || port.first_frame < total.first_frame)) {
    total.first_frame = port.first_frame;
    total.setup_cpu = port.setup_cpu;
  }
  total.last_frame = std::max(total.last_frame, port.last_frame);
  total.ended = total.ended && port.ended;
}

std::string port_json(const PortStats& stats, Nanos system_offset) {
  const auto system_time = [system_offset](Nanos steady) { return steady == 0 ? 0 : steady + system_offset; };
  return fmt::format(R"("offered": {}, {}"first_frame_ns": {}, "last_frame_ns": {}, "ended": {})", stats.offered(),
                     counts_json(stats, kPortCounts), system_time(stats.first_frame), system_time(stats.last_frame),
                     stats.ended);
}

}  // namespace

std::string Host::stats_json() {
  const Nanos system_offset = system_now() - steady_now();
  PortStats total;
  LiveObjects live;
  std::size_t contexts = 0;
  std::uint64_t opens = 0;
  std::vector<std::string> ports;
  for (Device& device : devices_) {
    const Lock lock = device.lock();
    for (Context& context : device.contexts) context.read_consumer_indexes();
    opens += device.opens;
    contexts += device.contexts.size();
    for (const Context& context : device.contexts) add_counts(live, live_objects(context), kLiveCounts);
    for (const Port& port : device.ports) {
      add_port(total, port.stats());
      ports.push_back(fmt::format(R"("{}:{}": {{{}}})", port.settings.name.device, port.settings.name.port,
                                  port_json(port.stats(), system_offset)));
    }
  }
  return fmt::format(
      R"({{{}, "card_cpu_ns": {}, "program_cpu_ns": {}, "setup_cpu_ns": {}, "opens": {}, "warnings": {}, )"
      R"("live": {{"contexts": {}, {}"locked_bytes": {}}}, "ports": {{{}}}}})"
      "\n",
      port_json(total, system_offset), card_cpu_time(), program_cpu_time(), total.setup_cpu, opens,
      warning_count_.load(), contexts, counts_json(live, kLiveCounts), locked_bytes_.load(), fmt::join(ports, ", "));
}

}  // namespace rocesniff::simnic
