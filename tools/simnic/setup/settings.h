#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/traffic/compose.h"
#include "rocesniff/traffic/load.h"
#include "setup/fault.h"
#include "setup/profile.h"

namespace rocesniff::simnic {

enum class Background { kNone, kDemo, kLoad };
// The part of a bond's traffic that the sniffer sees.
enum class BondView { kAll, kReceived, kSent, kEvenPorts, kOddPorts };

struct TrafficSettings {
  std::optional<Background> background;  // If not given: the demo, unless something is played.
  std::string replay;
  std::string scenario;
  std::uint64_t seed = 1;
  double demo_loss = 0;
  bool realtime = false;
  bool loop = false;
  std::uint64_t mix = 0;
  Nanos after = 0;
  traffic::LoadOptions load;
  traffic::Pace pace;
  std::uint64_t count = traffic::kUnlimited;
  std::optional<Nanos> start_delay = 0;  // After the first sniffer attaches; none starts with the card.
};

struct PortSettings {
  PortName name;
  const Profile* profile = &find_profile("cx5");
  traffic::Site site;
  std::vector<wire::Address> gids;
  std::uint16_t lid = 0;
  std::optional<wire::Mac> mac;  // Always set once the settings are complete.
  std::uint32_t mtu = 9000;
  BondView bond = BondView::kAll;
  int representors = 0;
  // The fastest, whatever the profile, since the traffic is not held to the link's speed.
  int pcie_generation = 5;
  int pcie_lanes = 16;
  std::vector<Owner> owners;
  TrafficSettings traffic;

  std::string netdev() const { return "sim" + std::to_string(site.subnet); }
  wire::LocalIdentity identity() const;
};

struct DeviceSettings {
  std::string name;
  int position = 0;  // Among the devices, from 0.
  std::vector<PortSettings> ports;

  const Profile& profile() const { return *ports.front().profile; }
  // In switchdev mode, the verbs ports that follow `ports`.
  int representors() const { return ports.front().representors; }
  std::uint64_t guid() const { return 0x0200'00ff'fe00'0100 + static_cast<std::uint64_t>(position); }
};

struct Settings {
  std::vector<DeviceSettings> devices;
  std::vector<Fault> faults;
  int end_signal = 0;
  std::string stats_file;
  std::string link;
  std::optional<std::uint64_t> memlock;
  bool real_privileges = false;

  // Throws UsageError if a fault's target does not exist.
  void check_target(const PortName& target) const;
};

// One option as it was given, without its dashes. The launcher hands these to the preloaded library.
struct Choice {
  std::string name;
  std::string value;
};

struct OptionHelp {
  std::string_view name;
  std::string_view value_name;  // Empty for a flag.
  std::string_view help;
};
std::vector<OptionHelp> option_help();

// Relative paths count from `folder`. Throws UsageError.
Settings make_settings(std::span<const Choice> choices, const std::string& folder);

// The choices and the current folder, as a file in the scratch folder. Both throw Error.
void save_choices(std::span<const Choice> choices, const std::string& scratch);
Settings load_settings(const std::string& scratch);

}  // namespace rocesniff::simnic
