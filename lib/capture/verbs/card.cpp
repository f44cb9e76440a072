#include "rocesniff/capture/verbs/card.h"

#include <fmt/core.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "rocesniff/base/text.h"
#include "rocesniff/capture/sysfs.h"
#include "rocesniff/capture/verbs/parts.h"

namespace rocesniff::capture::verbs {
namespace {

void identify_part(RdmaPort& port, std::uint32_t vendor) {
  const std::string& name = port.name.device;
  if (const Part* part = find_part(vendor, port.part_id)) {
    port.part = part->name;
    port.driver = part->driver;
    port.virtual_function |= part->virtual_function;
  } else if (sysfs::is_software_device(port.sysfs_path)) {
    port.part = name.starts_with("siw") ? "Soft-iWARP" : "Soft-RoCE";
    port.driver = Driver::kSoftware;
  } else {
    port.part = port.part_id == 0 ? "unknown part" : fmt::format("part {} of vendor {:#06x}", port.part_id, vendor);
    port.driver = name.starts_with("mlx4") ? Driver::kMlx4 : Driver::kOther;
  }
}

// Only sysfs tells: mlx5dv's num_lag_ports says that the card could bond, not that it does.
void find_bond(RdmaPort& port) {
  port.bonded = port.name.device.starts_with("mlx5_bond_");
  if (port.netdev.empty()) return;
  const std::string netdev = sysfs::netdev_folder(port.sysfs_path, port.netdev);
  const std::string bond = netdev + (sysfs::exists(netdev + "/bonding") ? "/bonding" : "/master/bonding");
  if (!sysfs::exists(bond)) return;
  port.bonded = true;
  const std::string members = sysfs::text(bond + "/slaves");
  for (const std::string_view member : split(members, ' ')) {
    const std::string folder = sysfs::netdev_folder(port.sysfs_path, std::string(member));
    for (const std::string& device : sysfs::entries(folder + "/device/infiniband")) {
      if (device != port.name.device) port.bond_peers.push_back(device);
    }
  }
}

// A port's default GID is its link-local address, which holds its MAC as an EUI-64.
std::optional<wire::Mac> mac_in_gid(const ibv_gid& gid) {
  const std::uint8_t* raw = gid.raw;
  if (raw[0] != 0xfe || raw[1] != 0x80 || raw[11] != 0xff || raw[12] != 0xfe) return std::nullopt;
  return wire::Mac{static_cast<std::uint8_t>(raw[8] ^ 2), raw[9], raw[10], raw[13], raw[14], raw[15]};
}

template <typename T>
void add_unique(std::vector<T>& list, const T& value) {
  if (std::find(list.begin(), list.end(), value) == list.end()) list.push_back(value);
}

bool is_up(const ibv_port_attr& port) {
  // An InfiniBand port carries subnet management from INIT on.
  if (port.link_layer == IBV_LINK_LAYER_INFINIBAND) return port.state >= IBV_PORT_INIT;
  return port.state >= IBV_PORT_ACTIVE;
}

}  // namespace

DeviceList::DeviceList() {
  // Without this, destroying the objects of an unplugged card fails and leaks them.
  [[maybe_unused]] static const int once = setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
  int count = 0;
  list_.reset(ibv_get_device_list(&count));
  if (list_) {
    devices_.assign(list_.get(), list_.get() + count);
  } else {
    error_ = errno;
  }
}

RdmaPort port_from_sysfs(const ibv_device& device, int port) {
  RdmaPort found;
  found.name = {device.name, port};
  found.sysfs_path = device.ibdev_path;
  found.node_path = fmt::format("/dev/infiniband/{}", device.dev_name);
  const std::string& path = found.sysfs_path;
  found.netdev = sysfs::netdev_of(path, port);
  found.firmware = sysfs::text(path + "/fw_ver");
  found.part_id = sysfs::number(path + "/device/device").value_or(0);
  found.numa_node = sysfs::numa_node(path);
  found.infiniband = sysfs::text(fmt::format("{}/ports/{}/link_layer", path, port)) == "InfiniBand";
  found.link_up = sysfs::text(fmt::format("{}/ports/{}/state", path, port)).starts_with('4');
  found.virtual_function = sysfs::exists(path + "/device/physfn");
  find_bond(found);
  identify_part(found, sysfs::number(path + "/device/vendor").value_or(0));
  return found;
}

Card::Card(ibv_device& device) : context_(ibv_open_device(&device)) {
  if (!context_) throw FailedCall{FailedCall::kOpen, "ibv_open_device", errno};
  if (const int error = ibv_query_device_ex(context(), nullptr, &attributes_)) {
    throw FailedCall{FailedCall::kQuery, "ibv_query_device_ex", error};
  }
  mlx5_ = mlx5dv_is_supported(&device);
  scale_ = CounterScale::from_frequency(attributes_.hca_core_clock, attributes_.completion_timestamp_mask);
}

RdmaPort Card::describe(int port) const {
  ibv_port_attr state{};
  if (const int error = ibv_query_port(context(), port, &state)) {
    throw FailedCall{FailedCall::kQuery, "ibv_query_port", error};
  }
  RdmaPort found = port_from_sysfs(*context_->device, port);
  found.firmware = limits().fw_ver;
  found.part_id = limits().vendor_part_id;
  found.infiniband = state.link_layer != IBV_LINK_LAYER_ETHERNET;
  found.link_up = is_up(state);
  identify_part(found, limits().vendor_id);
  if (mlx5_) {
    found.driver = Driver::kMlx5;
    // The uplink comes first, and may have no GIDs either.
    found.representor = port > 1 && !found.infiniband && state.gid_tbl_len == 0;
  } else if (found.part_id == 0 && found.driver == Driver::kOther) {
    found.part = "Soft-RoCE";  // Under a name of the user's choice: it is no PCI device.
    found.driver = Driver::kSoftware;
  }
  return found;
}

std::optional<bool> Card::link_up(int port) const {
  ibv_port_attr state{};
  if (ibv_query_port(context(), port, &state) != 0) return std::nullopt;
  return is_up(state);
}

std::vector<ibv_gid> Card::gids(int port, int table_length) const {
  // The length of an ioctl's buffer has 16 bits, and libibverbs aborts on more.
  constexpr int kMostGidsAtOnce = UINT16_MAX / sizeof(ibv_gid_entry);
  std::vector<ibv_gid> found;
  std::vector<ibv_gid_entry> table(std::clamp(table_length * limits().phys_port_cnt, 1, kMostGidsAtOnce));
  const ssize_t count = ibv_query_gid_table(context(), table.data(), table.size(), 0);
  for (ssize_t i = 0; i < count; ++i) {
    if (static_cast<int>(table[i].port_num) == port) found.push_back(table[i].gid);
  }
  for (int index = 0; count < 0 && index < table_length; ++index) {
    ibv_gid gid{};
    if (ibv_query_gid(context(), port, index, &gid) == 0 && gid.global.interface_id != 0) found.push_back(gid);
  }
  return found;
}

std::optional<wire::LocalIdentity> Card::identity(const RdmaPort& port) const {
  wire::LocalIdentity local;
  ibv_port_attr state{};
  if (ibv_query_port(context(), port.name.port, &state) != 0) return std::nullopt;
  for (const ibv_gid& gid : gids(port.name.port, state.gid_tbl_len)) {
    add_unique(local.addresses, wire::Address::from_gid(gid.raw));
    if (const auto mac = mac_in_gid(gid); mac && !port.infiniband) add_unique(local.macs, *mac);
  }
  if (port.infiniband) {
    const int lids = state.lid == 0 ? 0 : 1 << (state.lmc & 7);
    for (int path = 0; path < lids; ++path) local.addresses.push_back(wire::Address::from_lid(state.lid + path));
  } else if (const auto mac = sysfs::mac_of(sysfs::netdev_folder(port.sysfs_path, port.netdev))) {
    add_unique(local.macs, *mac);
  }
  return local;
}

void Card::refresh_clock_scale() {
  mlx5dv_clock_info page{};
  if (!mlx5_ || mlx5dv_get_clock_info(context(), &page) != 0) return;  // EBUSY: the old scale is still good.
  const CounterScale scale =
      CounterScale::from_clock_page(page.mult, page.shift, page.mask, attributes_.hca_core_clock);
  if (scale.known()) scale_ = scale;
}

std::optional<ClockReading> Card::read_clock() {
  refresh_clock_scale();
  if (!scale_.known()) return std::nullopt;
  ClockReading reading = read_counter();
  reading.scale = scale_;
  return reading;
}

ClockReading Card::read_counter() const {
  ClockReading best;
  for (int attempt = 0; attempt < 3; ++attempt) {
    ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
    const Nanos before = steady_now();
    const int error = ibv_query_rt_values_ex(context(), &values);
    const Nanos half = (steady_now() - before) / 2;
    if (error != 0 || (values.comp_mask & IBV_VALUES_MASK_RAW_CLOCK) == 0) break;
    if (best.cycles && half >= best.uncertainty) continue;
    best = {{}, static_cast<std::uint64_t>(values.raw_clock.tv_nsec), before + half, half};
  }
  return best;
}

}  // namespace rocesniff::capture::verbs
