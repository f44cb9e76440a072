// What a card says about itself: attributes, addresses and time.
#include <endian.h>

#include <algorithm>
#include <cstring>

#include "card/entry.h"

// The macro of this name calls through the context; the symbol is for older programs.
#undef ibv_query_port

namespace rocesniff::simnic {
namespace {

constexpr int kGidTableLength = 256;

// The caller's struct may be older and shorter than ours, or newer and longer.
template <typename T>
void copy_sized(void* out, std::size_t size, const T& value) {
  std::memset(out, 0, size);
  std::memcpy(out, &value, std::min(size, sizeof value));
}

ibv_device_attr_ex describe_device(const Device& device) {
  const Profile& profile = device.profile();
  const bool hardware = profile.driver != Driver::kRxe;
  ibv_device_attr_ex all{};
  ibv_device_attr& basic = all.orig_attr;
  profile.firmware.copy(basic.fw_ver, sizeof basic.fw_ver - 1);
  basic.node_guid = basic.sys_image_guid = htobe64(device.guid());
  basic.max_mr_size = ~std::uint64_t{0};
  basic.page_size_cap = ~std::uint64_t{0xfff};
  basic.vendor_id = hardware ? 0x02c9 : 0xffffff;
  basic.vendor_part_id = profile.part_id;
  basic.max_qp = 131'072;
  basic.max_qp_wr = profile.max_receives;
  basic.max_sge = basic.max_sge_rd = 30;
  basic.max_cq = basic.max_pd = 1 << 24;
  basic.max_mr = Mr::kIndexMask + 1;
  basic.max_cqe = (1 << 22) - 1;
  basic.max_qp_rd_atom = basic.max_qp_init_rd_atom = 16;
  basic.atomic_cap = IBV_ATOMIC_HCA;
  basic.max_pkeys = 128;
  basic.phys_port_cnt = static_cast<std::uint8_t>(device.verbs_ports());
  basic.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN;
  if (profile.driver == Driver::kMlx5 || (hardware && profile.sniffer_rule))
    basic.device_cap_flags |= IBV_DEVICE_MANAGED_FLOW_STEERING;
  all.device_cap_flags_ex = basic.device_cap_flags;
  all.phys_port_cnt_ex = basic.phys_port_cnt;
  if (!hardware) return all;
  all.hca_core_clock = profile.clock_khz;
  all.completion_timestamp_mask = profile.driver == Driver::kMlx4 ? device.clock.stamp_mask() : ~std::uint64_t{0} >> 1;
  all.cq_mod_caps = {0xffff, static_cast<std::uint16_t>(profile.driver == Driver::kMlx5 ? 4095 : 0xffff)};
  return all;
}

ibv_port_attr describe_port(const Port& port) {
  constexpr std::uint8_t kFourLanes = 2, kLinkUp = 5, kDisabled = 3, kRoceOverhead = 96;
  const Profile& profile = *port.settings.profile;
  ibv_port_attr attributes{};
  attributes.state = port.up() ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  attributes.phys_state = port.up() ? kLinkUp : kDisabled;
  attributes.max_mtu = IBV_MTU_4096;
  int mtu = IBV_MTU_4096;
  while (!profile.infiniband && mtu > IBV_MTU_256 && (128U << mtu) + kRoceOverhead > port.settings.mtu) --mtu;
  attributes.active_mtu = static_cast<ibv_mtu>(mtu);
  attributes.gid_tbl_len = kGidTableLength;
  attributes.max_msg_sz = 1 << 30;
  attributes.pkey_tbl_len = 1;
  attributes.lid = port.settings.lid;
  attributes.active_width = kFourLanes;
  // A lane's speed: 2.5, 10, 25, 50 or 100 Gb/s.
  attributes.active_speed =
      static_cast<std::uint8_t>(profile.gigabits >= 100 ? 32 * profile.gigabits / 100 : profile.gigabits / 10);
  attributes.link_layer = profile.infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  return attributes;
}

int query_device_ex(ibv_context* handle, const ibv_query_device_ex_input* /*input*/, ibv_device_attr_ex* out,
                    std::size_t size) {
  const Verb verb(handle);
  if (const int error = verb.refusal(Call::kQueryDevice)) return error;
  copy_sized(out, size, describe_device(verb.device));
  return 0;
}

int query_port(ibv_context* handle, std::uint8_t number, ibv_port_attr* out, std::size_t size) {
  const Verb verb(handle);
  const Port* port = verb.device.wire_of(number);
  if (const int error = port == nullptr ? EINVAL : verb.refusal(Call::kQueryPort)) return error;
  ibv_port_attr attributes = describe_port(*port);
  if (number != port->settings.name.port) attributes.gid_tbl_len = 0;
  copy_sized(out, size, attributes);
  return 0;
}

int query_rt_values(ibv_context* handle, ibv_values_ex* values) {
  const Verb verb(handle);
  if ((values->comp_mask & ~std::uint32_t{IBV_VALUES_MASK_RAW_CLOCK}) != 0) return EINVAL;
  if (const int error = verb.device.injected_error(Call::kQueryRtValues)) return error;
  if (values->comp_mask != 0) values->raw_clock = {0, static_cast<long>(verb.device.clock.cycles_at(steady_now()))};
  return 0;
}

std::vector<ibv_gid_entry> gid_entries(const Port& port) {
  constexpr std::uint32_t kFirstInterfaceIndex = 1000;
  std::vector<ibv_gid_entry> entries;
  for (const Gid& gid : gid_table(port.settings)) {
    ibv_gid_entry entry{
        .gid = {},
        .gid_index = static_cast<std::uint32_t>(entries.size()),
        .port_num = static_cast<std::uint32_t>(port.settings.name.port),
        .gid_type = static_cast<std::uint32_t>(gid.type),
        .ndev_ifindex = port.settings.profile->infiniband ? 0 : kFirstInterfaceIndex + port.settings.site.subnet};
    std::ranges::copy(gid.address.bytes, entry.gid.raw);
    entries.push_back(entry);
  }
  return entries;
}
static_assert(static_cast<int>(Gid::Type::kRoceV2) == IBV_GID_TYPE_ROCE_V2, "the kinds are in the order of verbs");

// ENODATA for an entry that is empty.
int query_gid(ibv_context* handle, std::uint32_t number, std::uint32_t index, ibv_gid_entry& entry) {
  const Verb verb(handle);
  const Port* port = verb.device.port(static_cast<int>(number));
  if (const int error = port == nullptr || index >= kGidTableLength ? EINVAL : verb.refusal(Call::kQueryGid))
    return error;
  const std::vector<ibv_gid_entry> entries = gid_entries(*port);
  if (index >= entries.size()) return ENODATA;
  entry = entries[index];
  return 0;
}

// The older calls give zeros for an empty entry, and -1 for an error.
int query_gid_leniently(ibv_context* handle, std::uint8_t number, std::uint32_t index, ibv_gid_entry& entry) {
  const int error = query_gid(handle, number, index, entry);
  if (error == 0 || error == ENODATA) return 0;
  errno = error;
  return -1;
}

}  // namespace

void install_query_operations(Context& context) {
  context.query_device_ex = query_device_ex;
  context.query_port = query_port;
  if (context.device.profile().clock_khz != 0) context.query_rt_values = query_rt_values;
}

SIMNIC_EXPORT int ibv_query_device(ibv_context* handle, ibv_device_attr* out) {
  return query_device_ex(handle, nullptr, reinterpret_cast<ibv_device_attr_ex*>(out), sizeof *out);
}

SIMNIC_EXPORT int ibv_query_port(ibv_context* handle, std::uint8_t number, _compat_ibv_port_attr* out) {
  return query_port(handle, number, reinterpret_cast<ibv_port_attr*>(out), offsetof(ibv_port_attr, port_cap_flags2));
}

SIMNIC_EXPORT int ibv_query_pkey(ibv_context* /*handle*/, std::uint8_t /*port*/, int index, __be16* key) {
  *key = 0xffff;
  return index == 0 ? 0 : -1;
}

SIMNIC_EXPORT int ibv_query_gid(ibv_context* handle, std::uint8_t number, int index, ibv_gid* gid) {
  ibv_gid_entry entry{};
  const int result = query_gid_leniently(handle, number, static_cast<std::uint32_t>(index), entry);
  *gid = entry.gid;
  return result;
}

// Private to rdma-core. Its type is 1 for RoCEv2 and 0 for the others.
SIMNIC_EXPORT int ibv_query_gid_type(ibv_context* handle, std::uint8_t number, unsigned index, int* type) {
  ibv_gid_entry entry{};
  const int result = query_gid_leniently(handle, number, index, entry);
  *type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
  return result;
}

SIMNIC_EXPORT int _ibv_query_gid_ex(ibv_context* handle, std::uint32_t number, std::uint32_t index, ibv_gid_entry* out,
                                    std::uint32_t flags, std::size_t size) {
  return flags != 0 || size < sizeof *out ? EINVAL : query_gid(handle, number, index, *out);
}

SIMNIC_EXPORT ssize_t _ibv_query_gid_table(ibv_context* handle, ibv_gid_entry* out, std::size_t most,
                                           std::uint32_t flags, std::size_t size) {
  const Verb verb(handle);
  if (const int error = flags != 0 || size < sizeof *out ? EINVAL : verb.refusal(Call::kQueryGid)) return -error;
  std::size_t count = 0;
  for (const Port& port : verb.device.ports) {
    for (const ibv_gid_entry& entry : gid_entries(port)) {
      if (count == most) return -EINVAL;
      copy_sized(reinterpret_cast<char*>(out) + size * count++, size, entry);
    }
  }
  return static_cast<ssize_t>(count);
}

SIMNIC_EXPORT bool mlx5dv_is_supported(ibv_device* handle) {
  return static_cast<Device*>(handle)->profile().driver == Driver::kMlx5;
}

SIMNIC_EXPORT int mlx5dv_query_device(ibv_context* handle, mlx5dv_context* out) {
  if (!mlx5dv_is_supported(handle->device)) return EOPNOTSUPP;
  const Verb verb(handle);
  out->version = 0;
  out->flags = MLX5DV_CONTEXT_FLAGS_CQE_V1;
  // Only what was asked for is written, since an older caller's struct ends sooner.
  out->comp_mask &= MLX5DV_CONTEXT_MASK_CLOCK_INFO_UPDATE | MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS;
  // The kernel gives this in jiffies, whatever its name says.
  if ((out->comp_mask & MLX5DV_CONTEXT_MASK_CLOCK_INFO_UPDATE) != 0) out->max_clock_info_update_nsec = 1073;
  if ((out->comp_mask & MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS) != 0)
    out->num_lag_ports = verb.device.profile().virtual_function ? 0 : 2;
  return 0;
}

SIMNIC_EXPORT int mlx5dv_get_clock_info(ibv_context* handle, mlx5dv_clock_info* out) {
  if (!mlx5dv_is_supported(handle->device)) return EOPNOTSUPP;
  const Verb verb(handle);
  if (std::ranges::any_of(verb.device.ports, [](const Port& port) { return port.faults.clock_busy; })) return EBUSY;
  if (const int error = verb.device.injected_error(Call::kGetClockInfo)) return error;
  *out = verb.device.clock.page_at(steady_now());
  return 0;
}

}  // namespace rocesniff::simnic
