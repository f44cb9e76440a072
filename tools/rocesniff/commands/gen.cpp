#include <fmt/format.h>
#include <unistd.h>

#include <memory>

#include "gen_packet.h"
#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/store/pcap_output.h"
#include "rocesniff/traffic/compose.h"
#include "rocesniff/traffic/load.h"
#include "rocesniff/traffic/scenario.h"

namespace rocesniff::tool {
namespace {

// Where every kind of `gen` writes.
class GenOutput {
 public:
  void add_options(cli::Command command) {
    const auto set_start = [this](const std::string& text) { start_ = parse_time(text, system_now()); };
    command.text("-w,-o,--out", "FILE", path_, "The pcap to write; standard output if not given");
    command.count("-s,--snaplen", snaplen_, "Bytes kept of each frame; 0 keeps all");
    command.option("--start", "TIME", set_start, "The capture's first moment").shown_default("2026-01-01");
  }

  bool is_stdout() const { return path_ == "-"; }
  std::uint32_t kept_of(std::uint32_t length) const { return snaplen_ == 0 ? length : std::min(length, snaplen_); }

  void open(wire::Link link, const std::string& truth_path = {}) {
    if (is_stdout() && ::isatty(STDOUT_FILENO) != 0)
      throw UsageError("a pcap is not for a terminal: give -w FILE, or a pipe");
    check_outputs({{"-w", path_, Content::kCapture}, {"--truth", truth_path, Content::kText}});
    file_.emplace(path_, link);
  }
  void add(const std::uint8_t* data, std::size_t size, Nanos time) {
    if (start_ / kSecond + time / kSecond >= UINT32_MAX)
      throw UsageError("a pcap holds no time past February 2106: give an earlier --start");
    const auto length = static_cast<std::uint32_t>(size);
    file_->add({data, start_ + time, kept_of(length), length});
  }
  void finish() { file_->finish(); }

 private:
  std::string path_ = "-";
  std::uint32_t snaplen_ = 0;
  Nanos start_ = 1'767'225'600 * kSecond;  // Fixed, so that the same options give the same file.
  std::optional<store::PcapOutput> file_;
};

struct GenPackets {
  GenOutput output;
  PacketOptions packet;
  std::uint64_t count = 1;

  int run() {
    output.open(packet.spec.route.link());
    for (std::uint64_t number = 0; number < count; ++number) {
      const std::vector<std::uint8_t> frame = packet.build(number);
      output.add(frame.data(), frame.size(), static_cast<Nanos>(number) * kMicrosecond);
    }
    output.finish();
    return 0;
  }
};

std::shared_ptr<GenPackets> add_packet_options(cli::Command command) {
  auto job = std::make_shared<GenPackets>();
  job->output.add_options(command);
  command.count("-c,--count", job->count, "So many packets, a microsecond apart");
  add_route_options(command, job->packet);
  return job;
}

void add_gen_packet(cli::Command command) {
  const auto job = add_packet_options(command);
  add_transport_options(command, job->packet);
  command.on_run([job] { return job->run(); });
}

void add_gen_cnp(cli::Command command) {
  const auto job = add_packet_options(command);
  job->packet.spec.route.traffic_class = traffic::kCnpClass;
  command.on_run([job] {
    wire::PacketSpec& spec = job->packet.spec;
    const wire::Bth given = spec.headers.bth;
    spec = wire::cnp_for(spec.route, given.dest_qp);
    spec.headers.bth.pkey = given.pkey;
    return job->run();
  });
}

std::string true_counts_json(const traffic::TrueCounts& counts) {
  return fmt::format(
      R"("packets": {}, "icrc_bad": {}, "cnp": {}, "ce": {}, "payload_bytes": {}, "resent": {}, )"
      R"("seq_naks": {}, "rnr_naks": {}, "timeouts": {}, "lost_by_network": {}, "missed_by_capture": {})",
      counts.packets, counts.icrc_bad, counts.cnp, counts.ce, counts.payload_bytes, counts.resent, counts.seq_naks,
      counts.rnr_naks, counts.timeouts, counts.lost_by_network, counts.missed_by_capture);
}

// Every text in it is ours, and needs no escaping.
std::string truth_json(const traffic::ScenarioInfo& info, std::uint64_t seed, const traffic::Scenario& scenario) {
  std::vector<std::string> connections;
  for (const traffic::TrueConnection& each : scenario.connections) {
    connections.push_back(fmt::format(
        R"({{"local": {{"address": "{}", "qp": {}}}, "remote": {{"address": "{}", "qp": {}}}, {}}})",
        each.local.to_string(), each.local_qp, each.remote.to_string(), each.remote_qp, true_counts_json(each.counts)));
  }
  return fmt::format(
      "{{\"scenario\": \"{}\", \"seed\": {}, \"finding\": {},\n \"totals\": {{{}}},\n \"connections\": [\n  {}]}}\n",
      info.name, seed, info.finding.empty() ? "null" : fmt::format("\"{}\"", info.finding),
      true_counts_json(scenario.totals), fmt::join(connections, ",\n  "));
}

struct GenScenario {
  GenOutput output;
  std::string name;
  std::uint64_t seed = 1;
  std::string truth_path;

  int run() {
    if (truth_path == "-" && output.is_stdout())
      throw UsageError("--truth - needs the capture in a file: give -w FILE");
    const traffic::Scenario scenario = traffic::make_scenario(name, seed);
    output.open(scenario.recording.link(), truth_path);
    for (const wire::Frame& frame : scenario.recording.frames()) output.add(frame.data, frame.captured, frame.time);
    output.finish();
    if (!truth_path.empty()) write_file(truth_path, truth_json(traffic::scenario_info(name), seed, scenario));
    return 0;
  }
};

void add_gen_scenario(cli::Command command) {
  const auto job = std::make_shared<GenScenario>();
  command.text("name", "NAME", job->name, "One of `rocesniff gen list`").required();
  job->output.add_options(command);
  command.count("--seed", job->seed, "The same seed gives the same file").shown_default("1");
  command.text("--truth", "FILE", job->truth_path, "Write what really happened there, as JSON");
  command.on_run([job] { return job->run(); });
}

struct GenLoad {
  GenOutput output;
  traffic::LoadOptions load;
  std::uint64_t count = 1'000'000;
  std::uint32_t rate = 1'000'000;

  int run() {
    constexpr std::uint32_t kLongestLoadFrame = traffic::kLargestPayload + 128;
    const traffic::StreamPtr frames =
        traffic::limited(traffic::paced(traffic::make_load(load, {}), {static_cast<double>(rate)}), count);
    std::vector<std::uint8_t> room(output.kept_of(kLongestLoadFrame));
    traffic::Slot slot{room.data(), static_cast<std::uint32_t>(room.size()), 0, 0};
    output.open(wire::Link::kEthernet);
    while (frames->fill({&slot, 1}, traffic::kNever) == 1) output.add(slot.data, slot.length, slot.time);
    output.finish();
    return 0;
  }
};

void add_gen_load(cli::Command command) {
  const auto job = std::make_shared<GenLoad>();
  const auto share_into = [](double& share) {
    return [&share](const std::string& text) { share = parse_real(text, 0, 1); };
  };
  job->output.add_options(command);
  command.count("-c,--count", job->count, "Frames, ACKs and CNPs included").shown_default("1M");
  command.count("--payload", job->load.payload, "Bytes in each WRITE", 0, traffic::kLargestPayload)
      .shown_default("1024");
  command.count("--qps", job->load.qps, "Connections", 1, traffic::kMostLoadQps).shown_default("64");
  command.count("--interleave", job->load.interleave, "Connections that send at once", 1, traffic::kMostLoadQps)
      .shown_default("64");
  command.count("--churn", job->load.churn, "Replace a connection after so many packets", 0, 1'000'000'000);
  command.flag("--reads", job->load.reads, "READs instead of WRITEs");
  command.flag("--ipv6", job->load.ipv6, "Over IPv6");
  command.count("--vlan", job->load.vlan, "Tag the frames with this VLAN", 1, 4094);
  command.option("--ce", "SHARE", share_into(job->load.ce_share), "The share of received data packets that is marked");
  command.option("--cnp", "SHARE", share_into(job->load.cnp_share), "CNPs for each data packet");
  command.count("--rate", job->rate, "Frames a second, in the timestamps", 1, 1'000'000'000).shown_default("1M");
  command.on_run([job] { return job->run(); });
}

int list_scenarios() {
  for (const traffic::ScenarioInfo& info : traffic::scenario_list())
    fmt::print("{:28}{}\n", info.name, info.description);
  return 0;
}

}  // namespace

void add_gen(cli::Command root) {
  cli::Command gen = root.subcommand("gen", "Build packets and traffic scenarios into a pcap");
  add_gen_packet(gen.subcommand("packet", "Packets with any opcode and header fields"));
  add_gen_cnp(gen.subcommand("cnp", "Congestion notifications that tell --qp, at --dst, to slow down"));
  add_gen_scenario(gen.subcommand("scenario", "A seeded scenario whose truth is known"));
  add_gen_load(gen.subcommand("load", "Any amount of healthy RC WRITEs, for benchmarks"));
  gen.subcommand("list", "List the scenarios").on_run(list_scenarios);
}

}  // namespace rocesniff::tool
