#include "setup/sysfs.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <thread>

#include "rocesniff/base/fd.h"
#include "rocesniff/base/files.h"

namespace rocesniff::simnic {
namespace {

namespace fs = std::filesystem;

// Makes the folders between `root`, which must exist, and the file.
void make_parents(const std::string& root, const std::string& path) {
  for (auto slash = path.find('/', root.size()); slash != std::string::npos; slash = path.find('/', slash + 1))
    ::mkdir(path.substr(0, slash).c_str(), 0755);
}

void make_link(const std::string& root, const std::string& target, const std::string& path) {
  std::error_code ignored;
  make_parents(root, path);
  fs::create_symlink(target, path, ignored);
}

std::string gid_text(const wire::Address& gid) {
  std::string text;
  for (std::size_t i = 0; i < gid.bytes.size(); i += 2)
    text += fmt::format("{}{:02x}{:02x}", i == 0 ? "" : ":", gid.bytes[i], gid.bytes[i + 1]);
  return text;
}

}  // namespace

std::vector<Gid> gid_table(const PortSettings& port) {
  const wire::Mac mac = *port.mac;
  std::vector<wire::Address> addresses{{{0xfe, 0x80, 0, 0, 0, 0, 0, 0, static_cast<std::uint8_t>(mac[0] ^ 2), mac[1],
                                         mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}}};
  addresses.insert(addresses.end(), port.gids.begin(), port.gids.end());
  std::vector<Gid> table;
  for (const wire::Address& address : addresses) {
    if (port.profile->infiniband) {
      table.push_back({address, Gid::Type::kInfiniBand});
      continue;
    }
    if (port.profile->driver != Driver::kRxe) table.push_back({address, Gid::Type::kRoceV1});
    if (port.profile->roce_v2) table.push_back({address, Gid::Type::kRoceV2});
  }
  return table;
}

DeviceFolder::DeviceFolder(const std::string& scratch, const DeviceSettings& device)
    : root_(sysfs_root(scratch)),
      path_(root_ + "/class/infiniband/" + device.name),
      node_name_(fmt::format("uverbs{}", device.position)) {}

std::string DeviceFolder::node_path() const { return root_ + "/class/infiniband_verbs/" + node_name_; }

std::string DeviceFolder::netdev_path(const PortSettings& port) const { return path_ + "/device/net/" + port.netdev(); }

void DeviceFolder::put(const std::string& path, const std::string& text) const {
  const std::string draft = fmt::format("{}.{}", root_, ::gettid());
  const Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  const std::string line = text + "\n";
  if (!file || write_all(file.get(), line.data(), line.size()) != 0) return;
  if (std::rename(draft.c_str(), path.c_str()) == 0) return;
  make_parents(root_, path);
  std::rename(draft.c_str(), path.c_str());
}

void DeviceFolder::create_pci_device(const DeviceSettings& device) const {
  const Profile& profile = device.profile();
  const bool mlx4 = profile.driver == Driver::kMlx4;
  const std::string driver = root_ + "/bus/pci/drivers/" + (mlx4 ? "mlx4_core" : "mlx5_core");
  put(path_ + "/board_id", "SIMNIC0000001");
  put(path_ + "/hca_type", fmt::format("MT{}", profile.part_id));
  put(path_ + "/device/vendor", "0x15b3");
  put(path_ + "/device/device", fmt::format("{:#x}", profile.part_id));
  constexpr double kGigatransfers[] = {2.5, 5, 8, 16, 32, 64};
  put(path_ + "/device/current_link_speed",
      fmt::format("{:.1f} GT/s PCIe", kGigatransfers[device.ports.front().pcie_generation - 1]));
  put(path_ + "/device/current_link_width", std::to_string(device.ports.front().pcie_lanes));
  put(path_ + "/device/numa_node", "-1");
  put(path_ + "/device/local_cpulist", fmt::format("0-{}", std::max(std::thread::hardware_concurrency(), 1U) - 1));
  make_parents(root_, driver + "/");
  make_link(root_, driver, path_ + "/device/driver");
  if (profile.virtual_function) {
    const std::string physical = root_ + "/devices/0000:01:00.0";
    put(physical + "/sriov_numvfs", "1");
    make_link(root_, physical, path_ + "/device/physfn");
  }
  if (mlx4) put(root_ + "/module/mlx4_core/parameters/log_num_mgm_entry_size", profile.sniffer_rule ? "-1" : "10");
}

void DeviceFolder::create(const DeviceSettings& device) const {
  const std::uint64_t guid = device.guid();
  put(path_ + "/fw_ver", std::string(device.profile().firmware));
  put(path_ + "/node_type", "1: CA");
  put(path_ + "/node_guid",
      fmt::format("{:04x}:{:04x}:{:04x}:{:04x}", guid >> 48, guid >> 32 & 0xffff, guid >> 16 & 0xffff, guid & 0xffff));
  put(node_path() + "/ibdev", device.name);
  if (device.profile().driver == Driver::kRxe) {
    put(path_ + "/parent", device.ports.front().netdev());
  } else {
    create_pci_device(device);
  }
  for (const PortSettings& port : device.ports) {
    write_port(port, true);
    make_link(root_, netdev_path(port), root_ + "/class/net/" + port.netdev());
    make_link(root_, path_ + "/device", netdev_path(port) + "/device");
    make_parents(root_, path_ + "/device/infiniband/" + device.name + "/");
    if (port.bond != BondView::kAll) {
      const std::string bond = fmt::format("{}/class/net/bond{}", root_, device.position);
      put(bond + "/bonding/mode", "802.3ad 4");
      put(bond + "/bonding/slaves", port.netdev());
      make_link(root_, bond, netdev_path(port) + "/master");
    }
    Counters counters(device.profile());
    for (const Counter& counter : counters.all()) write_counter(port.name.port, counter);
  }
  for (int vf = 0; vf < device.representors(); ++vf) {
    put(fmt::format("{}/ports/{}/link_layer", path_, std::ssize(device.ports) + 1 + vf), "Ethernet");
    put(fmt::format("{}/device/net/rep{}_{}/dev_port", path_, device.position, vf), "0");
    put(fmt::format("{}/device/net/rep{}_{}/phys_port_name", path_, device.position, vf), fmt::format("pf0vf{}", vf));
  }
}

void DeviceFolder::remove(const DeviceSettings& device) const {
  std::error_code ignored;
  for (const PortSettings& port : device.ports) fs::remove(root_ + "/class/net/" + port.netdev(), ignored);
  fs::remove_all(node_path(), ignored);
  fs::remove_all(path_, ignored);
}

void DeviceFolder::write_port(const PortSettings& port, bool up) const {
  const Profile& profile = *port.profile;
  const std::string folder = fmt::format("{}/ports/{}", path_, port.name.port);
  put(folder + "/state", up ? "4: ACTIVE" : "1: DOWN");
  put(folder + "/phys_state", up ? "5: LinkUp" : "3: Disabled");
  put(folder + "/link_layer", profile.infiniband ? "InfiniBand" : "Ethernet");
  put(folder + "/rate", fmt::format("{} Gb/sec", profile.gigabits));
  put(folder + "/pkeys/0", "0xffff");
  put(folder + "/lid", fmt::format("{:#x}", port.lid));
  const std::vector<Gid> gids = gid_table(port);
  for (std::size_t i = 0; i < gids.size(); ++i) {
    put(fmt::format("{}/gids/{}", folder, i), gid_text(gids[i].address));
    put(fmt::format("{}/gid_attrs/types/{}", folder, i), gids[i].type == Gid::Type::kRoceV2 ? "RoCE v2" : "IB/RoCE v1");
    if (!profile.infiniband) put(fmt::format("{}/gid_attrs/ndevs/{}", folder, i), port.netdev());
  }
  const std::string netdev = netdev_path(port);
  put(netdev + "/address", wire::format_mac(*port.mac));
  put(netdev + "/mtu", std::to_string(port.mtu));
  put(netdev + "/operstate", up ? "up" : "down");
  put(netdev + "/carrier", up ? "1" : "0");
  put(netdev + "/speed", std::to_string(profile.gigabits * 1000));
  put(netdev + "/dev_port", std::to_string(port.name.port - 1));
}

void DeviceFolder::write_counter(int port, const Counter& counter) const {
  if (counter.place == Counter::Place::kEthtool) return;
  const std::string path =
      fmt::format("{}/ports/{}/{}/{}", path_, port, counter.place == Counter::Place::kPort ? "counters" : "hw_counters",
                  counter.name);
  if (counter.state == Counter::State::kPresent) return put(path, std::to_string(counter.reading().value));
  ::unlink(path.c_str());
  // Opening a pipe that nobody writes to blocks, as a read does while the firmware is stuck.
  if (counter.state == Counter::State::kHanging) ::mkfifo(path.c_str(), 0644);
}

}  // namespace rocesniff::simnic
