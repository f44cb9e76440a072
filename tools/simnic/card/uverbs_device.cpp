// What a card says about itself: limits, ports and addresses.
#include <endian.h>
#include <rdma/mlx4-abi.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <array>

#include "card/uverbs.h"
#include "rocesniff/base/text.h"

namespace rocesniff::simnic {
namespace {

constexpr std::uint32_t kGidTableLength = 256;
constexpr std::uint32_t kQpTableSize = 1 << 17;

mlx5_ib_alloc_ucontext_resp mlx5_context_reply(const Device& device) {
  return {
      .qp_tab_size = kQpTableSize,
      .bf_reg_size = 512,
      .cache_line_size = 64,
      .max_sq_desc_sz = 512,
      .max_rq_desc_sz = 512,
      .max_send_wqebb = static_cast<std::uint32_t>(device.profile().max_receives),
      .max_recv_wr = static_cast<std::uint32_t>(device.profile().max_receives),
      .num_ports = static_cast<std::uint16_t>(device.verbs_ports()),
      .comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET | MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_DUMP_FILL_MKEY,
      .response_length = sizeof(mlx5_ib_alloc_ucontext_resp),
      .cqe_version = 1,
      .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE,
      .clock_info_versions = 1 << MLX5_IB_CLOCK_INFO_V1,
      .log_uar_size = 12,
      .num_uars_per_page = 1,
      .dump_fill_mkey = Mr::kNullKey};
}

// "16.35.3006", in fields of 16 bits.
std::uint64_t packed_firmware(std::string_view version) {
  std::uint64_t packed = 0;
  for (const std::string_view field : split(version, '.')) packed = packed << 16 | to_unsigned(field).value_or(0);
  return packed;
}

ib_uverbs_ex_query_device_resp describe_device(const Device& device) {
  const Profile& profile = device.profile();
  const bool hardware = profile.driver != Driver::kRxe;
  ib_uverbs_ex_query_device_resp all{};
  ib_uverbs_query_device_resp& basic = all.base;
  basic.fw_ver = packed_firmware(profile.firmware);
  basic.node_guid = basic.sys_image_guid = htobe64(device.guid());
  basic.max_mr_size = ~std::uint64_t{0};
  basic.page_size_cap = ~std::uint64_t{0xfff};
  basic.vendor_id = hardware ? 0x02c9 : 0xffffff;
  basic.vendor_part_id = profile.part_id;
  basic.max_qp = kQpTableSize;
  basic.max_qp_wr = static_cast<std::uint32_t>(profile.max_receives);
  basic.max_sge = basic.max_sge_rd = 30;
  basic.max_cq = basic.max_pd = basic.max_mr = 1 << 24;
  basic.max_cqe = (1 << 22) - 1;
  basic.max_qp_rd_atom = basic.max_qp_init_rd_atom = 16;
  basic.atomic_cap = IBV_ATOMIC_HCA;
  basic.max_pkeys = 128;
  basic.phys_port_cnt = static_cast<std::uint8_t>(device.verbs_ports());
  basic.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN;
  if (profile.driver == Driver::kMlx5 || (hardware && profile.sniffer_rule))
    basic.device_cap_flags |= IBV_DEVICE_MANAGED_FLOW_STEERING;
  all.device_cap_flags_ex = basic.device_cap_flags;
  if (!hardware) return all;
  all.hca_core_clock = profile.clock_khz;
  all.timestamp_mask = profile.driver == Driver::kMlx4 ? device.clock.stamp_mask() : ~std::uint64_t{0} >> 1;
  all.cq_moderation_caps = {0xffff, static_cast<std::uint16_t>(profile.driver == Driver::kMlx5 ? 4095 : 0xffff)};
  return all;
}

ib_uverbs_query_port_resp describe_port(const Port& port) {
  constexpr std::uint8_t kFourLanes = 2, kLinkUp = 5, kDisabled = 3, kRoceOverhead = 96;
  const Profile& profile = *port.settings.profile;
  ib_uverbs_query_port_resp attributes{};
  attributes.state = port.up() ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  attributes.phys_state = port.up() ? kLinkUp : kDisabled;
  attributes.max_mtu = IBV_MTU_4096;
  std::uint8_t mtu = IBV_MTU_4096;
  while (!profile.infiniband && mtu > IBV_MTU_256 && (128U << mtu) + kRoceOverhead > port.settings.mtu) --mtu;
  attributes.active_mtu = mtu;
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

void append_gid_entries(const Port& port, std::vector<ib_uverbs_gid_entry>& entries) {
  constexpr std::uint32_t kFirstInterfaceIndex = 1000;
  std::uint32_t index = 0;
  for (const Gid& gid : gid_table(port.settings)) {
    entries.push_back(
        {.gid_index = index++,
         .port_num = static_cast<std::uint32_t>(port.settings.name.port),
         .gid_type = static_cast<std::uint32_t>(gid.type),
         .netdev_ifindex = port.settings.profile->infiniband ? 0 : kFirstInterfaceIndex + port.settings.site.subnet});
    std::memcpy(entries.back().gid, gid.address.bytes.data(), gid.address.bytes.size());
  }
}
static_assert(static_cast<int>(Gid::Type::kRoceV2) == IBV_GID_TYPE_ROCE_V2, "the kinds are in the order of verbs");

}  // namespace

int uverbs::get_context(const Command& command) {
  constexpr std::uint32_t kCompletionVectors = 8;
  Context& context = command.context;
  if (context.async_events.reader() >= 0) return EINVAL;
  if (const int error = context.map_pages()) return error;
  if (const int error = open_event_file(context, context.async_events, sizeof(ib_uverbs_async_event_desc)))
    return error;
  command.device.show_clock();
  command.reply(
      ib_uverbs_get_context_resp{static_cast<std::uint32_t>(context.async_events.reader()), kCompletionVectors});
  if (command.driver() == Driver::kMlx5) command.driver_reply(mlx5_context_reply(command.device));
  if (command.driver() == Driver::kMlx4) {
    command.driver_reply(mlx4_ib_alloc_ucontext_resp{
        .dev_caps = MLX4_USER_DEV_CAP_LARGE_CQE, .qp_tab_size = kQpTableSize, .cqe_size = Device::kMlx4CqeSize});
  }
  return 0;
}

int uverbs::alloc_uar(const Command& command) {
  command.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, std::uint64_t{0});
  command.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, static_cast<std::uint32_t>(::getpagesize()));
  command.output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, std::uint32_t{0});
  return 0;
}

// Of the general capabilities it gives only num_lag_ports, which a card has whether it is bonded or not.
int uverbs::firmware_command(const Command& command) {
  using Header = std::array<std::uint8_t, 8>;
  constexpr Header kQueryGeneralCapabilities{1, 0, 0, 0, 0, 0, 0, 1};
  if (command.input<Header>(MLX5_IB_ATTR_DEVX_OTHER_CMD_IN) != kQueryGeneralCapabilities) return EINVAL;
  std::array<std::uint8_t, 16 + 0x50> reply{};
  reply.back() = command.device.profile().virtual_function ? 0 : 2;
  command.output(MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, reply);
  return 0;
}

int uverbs::query_device(const Command& command) {
  if (const int error = command.refusal(Call::kQueryDevice)) return error;
  ib_uverbs_ex_query_device_resp reply = describe_device(command.device);
  reply.response_length = static_cast<std::uint32_t>(std::min(sizeof reply, command.size_of(UVERBS_ATTR_CORE_OUT)));
  command.reply(reply);
  if (command.driver() == Driver::kMlx4) {
    command.driver_reply(mlx4_uverbs_ex_query_device_resp{.comp_mask = MLX4_IB_QUERY_DEV_RESP_MASK_CORE_CLOCK_OFFSET,
                                                          .response_length = sizeof(mlx4_uverbs_ex_query_device_resp)});
  }
  return 0;
}

int uverbs::query_port(const Command& command) {
  const int number = command.request<ib_uverbs_query_port>().port_num;
  const Port* port = command.device.wire_of(number);
  if (const int error = port == nullptr ? EINVAL : command.refusal(Call::kQueryPort)) return error;
  ib_uverbs_query_port_resp reply = describe_port(*port);
  if (number != port->settings.name.port) reply.gid_tbl_len = 0;
  command.reply(reply);
  return 0;
}

int uverbs::query_gid_entry(const Command& command) {
  const Port* port = command.device.port(command.input<int>(UVERBS_ATTR_QUERY_GID_ENTRY_PORT));
  const auto index = command.input<std::uint32_t>(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
  if (const int error = port == nullptr || index >= kGidTableLength ? EINVAL : command.refusal(Call::kQueryGid))
    return error;
  std::vector<ib_uverbs_gid_entry> entries;
  append_gid_entries(*port, entries);
  if (index >= entries.size()) return ENODATA;
  command.output(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, entries[index]);
  return 0;
}

int uverbs::query_gid_table(const Command& command) {
  if (const int error = command.refusal(Call::kQueryGid)) return error;
  std::vector<ib_uverbs_gid_entry> entries;
  for (const Port& port : command.device.ports) append_gid_entries(port, entries);
  const std::size_t size = std::span(entries).size_bytes();
  if (command.input<std::uint64_t>(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE) != sizeof(ib_uverbs_gid_entry) ||
      size > command.size_of(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES))
    return EINVAL;
  command.output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, entries.data(), size);
  command.output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, std::uint64_t{entries.size()});
  return 0;
}

}  // namespace rocesniff::simnic
