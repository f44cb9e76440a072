#include "setup/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "rocesniff/base/error.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"

namespace rocesniff::simnic {
namespace {

constexpr std::size_t kMostPorts = 64;

// What options write to.
struct Draft {
  Settings run;
  PortSettings port;
  std::optional<std::uint64_t> device_count;
  std::vector<std::string> port_specs;
};

using Value = const std::string&;

struct OptionRow {
  OptionHelp help;
  void (*apply)(Draft&, Value);
};

template <typename T>
T one_of(Value text, std::initializer_list<std::pair<std::string_view, T>> allowed) {
  std::string names;
  for (const auto& [name, value] : allowed) {
    if (name == text) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  throw UsageError(fmt::format("'{}' is not one of {}", text, names));
}

std::uint32_t count32(Value text, std::uint32_t least, std::uint32_t most) {
  return static_cast<std::uint32_t>(parse_count(text, least, most));
}

void add_local(Draft& draft, Value text) {
  if (text.starts_with("lid:")) {
    draft.port.lid = static_cast<std::uint16_t>(parse_count(text.substr(4), 1, 0xbfff));
  } else {
    draft.port.gids.push_back(parse_address(text));
  }
}

void set_mac(Draft& draft, Value text) {
  draft.port.mac = wire::parse_mac(text);
  if (!draft.port.mac) throw UsageError("write it like 02:00:0a:00:00:01");
}

void set_bond(Draft& draft, Value text) {
  draft.port.bond =
      one_of<BondView>(text, {{"rx", BondView::kReceived}, {"tx", BondView::kSent}, {"half", BondView::kEvenPorts}});
}

void set_pcie(Draft& draft, Value text) {
  const auto parts = split(text, 'x');
  if (parts.size() != 2) throw UsageError("write it like 3x16");
  draft.port.pcie_generation = static_cast<int>(parse_count(parts[0], 1, 6));
  draft.port.pcie_lanes = static_cast<int>(parse_count(parts[1], 1, 32));
}

void set_start(Draft& draft, Value text) {
  draft.port.traffic.start_delay =
      text == "now" ? std::nullopt : std::optional(text == "attach" ? 0 : parse_duration(text));
}

void set_idle(Draft& draft, Value /*text*/) { draft.port.traffic = {.background = Background::kNone}; }

void set_end_signal(Draft& draft, Value text) {
  draft.run.end_signal =
      one_of<int>(text.starts_with("SIG") ? text.substr(3) : text, {{"INT", SIGINT}, {"TERM", SIGTERM}});
}

// clang-format off
constexpr OptionRow kPortOptions[] = {
    {{"profile", "NAME", "The kind of card: cx5, cx6dx, cx7, cx3pro, vf, rxe and variants"},
     [](Draft& d, Value v) { d.port.profile = &find_profile(v); }},
    {{"local", "ADDRESS", "An entry of the GID table, or lid:N; repeatable"}, add_local},
    {{"mac", "MAC", "The port's Ethernet address"}, set_mac},
    {{"mtu", "N", "The netdev's MTU"}, [](Draft& d, Value v) { d.port.mtu = parse_mtu(v); }},
    {{"bond", "rx|tx|half", "The sniffer sees only this part of the traffic"}, set_bond},
    {{"representors", "N", "Switchdev mode: N more verbs ports, all on the first one's wire"},
     [](Draft& d, Value v) { d.port.representors = static_cast<int>(count32(v, 0, 247)); }},
    {{"pcie", "GENxLANES", "The slot that sysfs shows"}, set_pcie},
    {{"owner", "LQPN:RQPN:WHO", "A QP that RDMA netlink lists; repeatable"},
     [](Draft& d, Value v) { d.port.owners.push_back(parse_owner(v)); }},
    {{"demo", "", "Endless healthy traffic of several hosts (the default)"},
     [](Draft& d, Value) { d.port.traffic.background = Background::kDemo; }},
    {{"demo-loss", "SHARE", "The demo's first connection loses that share of the data that it sends"},
     [](Draft& d, Value v) { d.port.traffic.demo_loss = parse_real(v, 0, 1); }},
    {{"idle", "", "No traffic"}, set_idle},
    {{"load", "", "Endless RC WRITEs, as fast as buffers are posted"},
     [](Draft& d, Value) { d.port.traffic.background = Background::kLoad; }},
    {{"replay", "FILE", "Play a pcap or pcapng file"}, [](Draft& d, Value v) { d.port.traffic.replay = v; }},
    {{"scenario", "NAME", "Play a scenario of rocesniff gen"}, [](Draft& d, Value v) { d.port.traffic.scenario = v; }},
    {{"seed", "N", "Of the scenario and the demo"}, [](Draft& d, Value v) { d.port.traffic.seed = parse_count(v); }},
    {{"realtime", "", "Pace the file or scenario by its own gaps"}, [](Draft& d, Value) { d.port.traffic.realtime = true; }},
    {{"loop", "", "Repeat the file or scenario"}, [](Draft& d, Value) { d.port.traffic.loop = true; }},
    {{"mix", "N", "Frames of load in each gap of the file or scenario"},
     [](Draft& d, Value v) { d.port.traffic.mix = parse_count(v, 0, 1'000'000'000); }},
    {{"after", "TIME", "Start the file or scenario this late, beside --demo or --load"},
     [](Draft& d, Value v) { d.port.traffic.after = parse_duration(v); }},
    {{"payload", "N", "Bytes in each packet of the load"},
     [](Draft& d, Value v) { d.port.traffic.load.payload = count32(v, 0, traffic::kLargestPayload); }},
    {{"qps", "N", "Connections of the load"},
     [](Draft& d, Value v) { d.port.traffic.load.qps = count32(v, 1, traffic::kMostLoadQps); }},
    {{"interleave", "N", "Connections that send at once"},
     [](Draft& d, Value v) { d.port.traffic.load.interleave = count32(v, 1, traffic::kMostLoadQps); }},
    {{"churn", "N", "Replace a connection after N packets"},
     [](Draft& d, Value v) { d.port.traffic.load.churn = count32(v, 0, 1'000'000'000); }},
    {{"ce", "SHARE", "The share of received data packets that is marked"},
     [](Draft& d, Value v) { d.port.traffic.load.ce_share = parse_real(v, 0, 1); }},
    {{"cnp", "SHARE", "CNPs for each data packet"},
     [](Draft& d, Value v) { d.port.traffic.load.cnp_share = parse_real(v, 0, 1); }},
    {{"reads", "", "The load is READs"}, [](Draft& d, Value) { d.port.traffic.load.reads = true; }},
    {{"ipv6", "", "The load runs over IPv6"}, [](Draft& d, Value) { d.port.traffic.load.ipv6 = true; }},
    {{"vlan", "ID", "The load is tagged"},
     [](Draft& d, Value v) { d.port.traffic.load.vlan = static_cast<std::uint16_t>(count32(v, 1, 4094)); }},
    {{"rate", "N", "Frames a second; those that find no buffer are dropped"},
     [](Draft& d, Value v) { d.port.traffic.pace.rate = count32(v, 1, 1'000'000'000); }},
    {{"burst", "N", "Pause after every N frames of --rate"},
     [](Draft& d, Value v) { d.port.traffic.pace.burst = count32(v, 1, 1'000'000'000); }},
    {{"burst-gap", "TIME", "That pause"}, [](Draft& d, Value v) { d.port.traffic.pace.burst_gap = parse_duration(v); }},
    {{"count", "N", "End the traffic after N frames"}, [](Draft& d, Value v) { d.port.traffic.count = parse_count(v); }},
    {{"start", "now|TIME", "Paced traffic starts with the card, or this long after a sniffer first attaches"}, set_start},
};

constexpr OptionRow kRunOptions[] = {
    {{"devices", "N", "The number of cards"}, [](Draft& d, Value v) { d.device_count = parse_count(v, 0, kMostPorts); }},
    {{"dev", "NAME[:PORT][,KEY=VALUE]...", "Add or change a port; a KEY is an option from --profile to --start"},
     [](Draft& d, Value v) { d.port_specs.push_back(v); }},
    {{"fault", "FAULT", "[DEV/]NAME[=VALUE][@WHEN]; repeatable"},
     [](Draft& d, Value v) { d.run.faults.push_back(parse_fault(v)); }},
    {{"then", "INT|TERM", "Signal the command once it has polled all the traffic"}, set_end_signal},
    {{"stats", "FILE", "Write the statistics there at exit"}, [](Draft& d, Value v) { d.run.stats_file = v; }},
    {{"memlock", "SIZE", "The locked-memory limit"}, [](Draft& d, Value v) { d.run.memlock = parse_size(v); }},
    {{"real-privileges", "", "Demand the process's own capabilities and locked-memory limit"},
     [](Draft& d, Value) { d.run.real_privileges = true; }},
    {{"dir", "PATH", "Make PATH a link to the scratch folder"}, [](Draft& d, Value v) { d.run.link = v; }},
};
// clang-format on

bool apply_option(std::span<const OptionRow> rows, const Choice& choice, Draft& draft) {
  const auto row = std::ranges::find(rows, choice.name, [](const OptionRow& each) { return each.help.name; });
  if (row == rows.end()) return false;
  try {
    if (row->help.value_name.empty() != choice.value.empty())
      throw UsageError(choice.value.empty() ? "it needs a value" : "it takes no value");
    row->apply(draft, choice.value);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("--{}: {}", choice.name, error.what()));
  }
  return true;
}

std::string default_device_name(const PortSettings& port, std::size_t number) {
  const bool bond = port.bond != BondView::kAll;
  switch (port.profile->driver) {
    case Driver::kMlx5: return fmt::format("mlx5_{}{}", bond ? "bond_" : "", number);
    case Driver::kMlx4: return fmt::format("mlx4_{}", number);
    case Driver::kRxe: break;
  }
  return fmt::format("rxe{}", number);
}

// Ports count from 1 without holes, so naming the second also makes the first.
PortSettings& find_or_add_port(Settings& settings, const PortName& name, const PortSettings& model) {
  auto device = std::ranges::find(settings.devices, name.device, &DeviceSettings::name);
  if (device == settings.devices.end())
    device = settings.devices.insert(device, {name.device, static_cast<int>(settings.devices.size()), {}});
  const auto number = static_cast<std::size_t>(std::max(name.port, 1));
  while (device->ports.size() < number) {
    device->ports.push_back(model);
    device->ports.back().name = {name.device, static_cast<int>(device->ports.size())};
  }
  return device->ports[number - 1];
}

void apply_port_spec(std::string_view spec, Draft& draft) {
  const auto words = split(spec, ',');
  const PortName name = parse_port_name(words.front());
  PortSettings& port = find_or_add_port(draft.run, name, draft.port);
  Draft own{.port = port};
  for (const std::string_view word : std::span(words).subspan(1)) {
    const auto equals = word.find('=');
    const Choice choice{std::string(word.substr(0, equals)),
                        std::string(equals == std::string_view::npos ? "" : word.substr(equals + 1))};
    if (!apply_option(kPortOptions, choice, own))
      throw UsageError(fmt::format("--dev: '{}' is not an option of a port", choice.name));
  }
  // The ports of one card share its profile.
  if (own.port.profile != port.profile) {
    for (PortSettings& sibling : std::ranges::find(draft.run.devices, name.device, &DeviceSettings::name)->ports)
      sibling.profile = own.port.profile;
  }
  port = own.port;
}

void make_absolute(std::string& path, const std::string& folder) {
  if (!path.empty() && path.front() != '/') path = folder + "/" + path;
}

void complete_port(PortSettings& port, std::size_t position, const std::string& folder) {
  if (position >= kMostPorts) throw UsageError(fmt::format("at most {} ports can be simulated", kMostPorts));
  port.site.subnet = static_cast<std::uint8_t>(position);
  if (!port.profile->roce_v2) port.site.encap = wire::Encap::kRoceV1;
  if (port.profile->infiniband) port.site.encap = wire::Encap::kInfiniBand;
  if (port.gids.empty() && !port.profile->infiniband) port.gids = {port.site.ip(traffic::Site::kLocalHost)};
  if (port.traffic.load.ipv6) port.gids.push_back(port.site.ipv6(traffic::Site::kLocalHost));
  if (port.lid == 0 && port.profile->infiniband) port.lid = traffic::Site::kLocalHost;
  if (!port.mac) port.mac = port.site.mac(traffic::Site::kLocalHost);
  make_absolute(port.traffic.replay, folder);
}

}  // namespace

wire::LocalIdentity PortSettings::identity() const {
  wire::LocalIdentity identity{gids, {*mac}, {}};
  if (lid != 0) identity.addresses.push_back(wire::Address::from_lid(lid));
  return identity;
}

void Settings::check_target(const PortName& target) const {
  if (target.device.empty()) return;
  const auto device = std::ranges::find(devices, target.device, &DeviceSettings::name);
  if (device == devices.end()) throw UsageError("a fault names " + target.device + ", which is not a simulated card");
  if (target.port > std::ssize(device->ports))
    throw UsageError(fmt::format("{} has no port {}", target.device, target.port));
}

std::vector<OptionHelp> option_help() {
  std::vector<OptionHelp> all;
  for (const OptionRow& row : kPortOptions) all.push_back(row.help);
  for (const OptionRow& row : kRunOptions) all.push_back(row.help);
  return all;
}

Settings make_settings(std::span<const Choice> choices, const std::string& folder) {
  Draft draft;
  for (const Choice& choice : choices) {
    if (!apply_option(kPortOptions, choice, draft) && !apply_option(kRunOptions, choice, draft))
      throw UsageError("there is no option --" + choice.name);
  }
  for (std::size_t n = 0; n < draft.device_count.value_or(draft.port_specs.empty() ? 1 : 0); ++n)
    find_or_add_port(draft.run, {default_device_name(draft.port, n)}, draft.port);
  for (const std::string& spec : draft.port_specs) apply_port_spec(spec, draft);

  std::size_t position = 0;
  for (DeviceSettings& device : draft.run.devices) {
    for (PortSettings& port : device.ports) complete_port(port, position++, folder);
  }
  if (draft.run.stats_file != "-") make_absolute(draft.run.stats_file, folder);
  make_absolute(draft.run.link, folder);
  return draft.run;
}

void save_choices(std::span<const Choice> choices, const std::string& scratch) {
  std::string text = std::filesystem::current_path();
  for (const Choice& choice : choices) text += '\0' + choice.name + '\0' + choice.value;
  write_file(scratch + "/options", text);
}

Settings load_settings(const std::string& scratch) {
  const auto text = read_file(scratch + "/options", 16 * kMiB);
  if (!text) throw Error(fmt::format("cannot read {}/options: {}", scratch, errno_text(errno)));
  const auto words = split(*text, '\0');
  std::vector<Choice> choices;
  for (std::size_t i = 1; i + 1 < words.size(); i += 2)
    choices.push_back({std::string(words[i]), std::string(words[i + 1])});
  return make_settings(choices, std::string(words.front()));
}

}  // namespace rocesniff::simnic
