#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/capture/open_error.h"

namespace rocesniff::capture {

struct PortName {
  std::string device;
  int port = 1;

  std::string to_string() const { return device + ":" + std::to_string(port); }
  friend auto operator<=>(const PortName&, const PortName&) = default;
};

enum class Driver { kMlx5, kMlx4, kSoftware, kOther };

// One port of an RDMA device. If the device could not be opened, it has only what sysfs tells.
struct RdmaPort {
  PortName name;
  std::string netdev;      // Empty if there is none.
  std::string sysfs_path;  // The device's folder.
  std::string node_path;   // "/dev/infiniband/uverbs0".
  std::string part;        // "ConnectX-6 Dx".
  std::string firmware;
  std::uint32_t part_id = 0;
  Driver driver = Driver::kOther;
  int numa_node = -1;
  bool infiniband = false;  // The link layer; otherwise Ethernet.
  bool link_up = false;
  bool virtual_function = false;
  bool representor = false;  // In switchdev mode, a port that stands for a VF and has no wire of its own.
  bool bonded = false;
  std::vector<std::string> bond_peers;  // The RDMA devices of the bond's other members, if they have any.
  std::optional<OpenError> obstacle;    // Why it cannot be sniffed, as far as is known without attaching.
  std::vector<Advice> caveats;          // What may limit a capture that works.

  bool sniffable() const { return !obstacle; }
};

// Every port but representors, in name order; none if the kernel has no RDMA. It opens each device for a moment, so a
// caller that watches for new devices should first see whether rdma_device_names() has changed.
std::vector<RdmaPort> list_rdma_ports();
std::vector<std::string> rdma_device_names();
// Why the list is empty.
Advice explain_no_devices();
// The devices that the kernel has and verbs does not list.
std::vector<Advice> explain_unlisted_devices();
// A line for each port, for messages.
std::string describe_ports(const std::vector<RdmaPort>& ports);

// The words of --dev and --exclude: DEV, DEV:PORT, a netdev, a glob over any of those, or "all".
struct PortSelection {
  std::vector<std::string> include;
  std::vector<std::string> exclude;

  // Whether devices that appear later could change the choice.
  bool open_ended() const;
};

// Whether one such word covers the port. Throws UsageError.
bool word_names_port(const std::string& word, const RdmaPort& port);
// Why it covers none.
Advice explain_unmatched(const std::string& word);

// "all" and globs take only ports that may be sniffable, and may match nothing. A plain name is always taken, even if
// it is absent, so that opening it says what is wrong; without :PORT it means the first port that can be sniffed.
// With no words it gives the only sniffable port, or throws UsageError with the list. Bad words throw UsageError.
std::vector<PortName> select_ports(const PortSelection& selection, const std::vector<RdmaPort>& ports);

}  // namespace rocesniff::capture
