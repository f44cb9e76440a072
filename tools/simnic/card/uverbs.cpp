// Opening and closing a device node, and finding the handler of a command.
#include "card/uverbs.h"

#include <fmt/core.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <array>

#include "card/entry.h"

namespace rocesniff::simnic {
namespace {

// By descriptor. Every read and close of the program looks here.
std::array<std::atomic<Context*>, 1 << 16> descriptor_owners;

bool set_owner(int fd, Context* context) {
  if (fd < 0 || fd >= std::ssize(descriptor_owners)) return false;
  descriptor_owners[static_cast<std::size_t>(fd)].store(context, std::memory_order_release);
  return true;
}

int do_nothing(const Command& /*command*/) { return 0; }

using Handler = int (*)(const Command&);

Handler write_handler(std::uint64_t number) {
  constexpr std::uint64_t kExtended = IB_USER_VERBS_CMD_FLAG_EXTENDED;
  switch (number) {
    case IB_USER_VERBS_CMD_GET_CONTEXT: return uverbs::get_context;
    case IB_USER_VERBS_CMD_QUERY_DEVICE:
    case IB_USER_VERBS_EX_CMD_QUERY_DEVICE | kExtended: return uverbs::query_device;
    case IB_USER_VERBS_CMD_QUERY_PORT: return uverbs::query_port;
    case IB_USER_VERBS_CMD_ALLOC_PD: return uverbs::alloc_pd;
    case IB_USER_VERBS_CMD_DEALLOC_PD: return uverbs::dealloc_pd;
    case IB_USER_VERBS_CMD_REG_MR: return uverbs::reg_mr;
    case IB_USER_VERBS_CMD_DEREG_MR: return uverbs::dereg_mr;
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: return uverbs::create_comp_channel;
    case IB_USER_VERBS_EX_CMD_MODIFY_CQ | kExtended: return uverbs::modify_cq;
    case IB_USER_VERBS_CMD_REQ_NOTIFY_CQ: return do_nothing;  // Only Soft-RoCE sends it, and completes nothing here.
    case IB_USER_VERBS_CMD_DESTROY_CQ: return uverbs::destroy_cq;
    case IB_USER_VERBS_CMD_CREATE_QP: return uverbs::create_qp;
    case IB_USER_VERBS_EX_CMD_CREATE_QP | kExtended: return uverbs::create_qp_ex;
    case IB_USER_VERBS_CMD_MODIFY_QP:
    case IB_USER_VERBS_EX_CMD_MODIFY_QP | kExtended: return uverbs::modify_qp;
    case IB_USER_VERBS_CMD_QUERY_QP: return uverbs::query_qp;
    case IB_USER_VERBS_CMD_DESTROY_QP: return uverbs::destroy_qp;
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW | kExtended: return uverbs::create_flow;
    case IB_USER_VERBS_EX_CMD_DESTROY_FLOW | kExtended: return uverbs::destroy_flow;
    default: return nullptr;
  }
}

int invoke_write(const Command& command) {
  // The library asks whether this method exists by leaving the request out.
  if (command.size_of(UVERBS_ATTR_CORE_IN) == 0) return ENOSPC;
  const Handler handler = write_handler(command.input<std::uint64_t>(UVERBS_ATTR_WRITE_CMD));
  if (handler == nullptr) return EOPNOTSUPP;
  for (const std::uint16_t reply : {int{UVERBS_ATTR_CORE_OUT}, int{UVERBS_ATTR_UHW_OUT}}) command.output(reply, "", 0);
  return handler(command);
}

struct Method {
  int object;
  int method;
  Handler handler;
};

// For any other, the library falls back to a command of the write ABI.
constexpr Method kMethods[] = {
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, invoke_write},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, uverbs::query_gid_entry},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, uverbs::query_gid_table},
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, uverbs::create_cq},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, uverbs::alloc_uar},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, do_nothing},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, uverbs::firmware_command},
};

void close_context(Context& context) {
  const bool empty = context.pds.empty() && context.cqs.empty() && context.channels.empty();
  if (!empty && context.health != Context::Health::kUnplugged) {
    abort_on_misuse(
        fmt::format("the device is closed with objects left: {} flows, {} QPs, {} CQs, {} channels, {} MRs, {} PDs",
                    context.flows.size(), context.qps.size(), context.cqs.size(), context.channels.size(),
                    context.mrs.size(), context.pds.size()));
  }
  set_owner(context.async_events.reader(), nullptr);
  for (const EventFile& channel : context.channels) set_owner(channel.reader(), nullptr);
  erase_object(context.device.contexts, &context);
}

}  // namespace

void Command::output(std::uint16_t id, const void* data, std::size_t size) const {
  ib_uverbs_attr* room = attribute(id);
  if (room == nullptr) return;
  std::memset(reinterpret_cast<void*>(room->data), 0, room->len);
  std::memcpy(reinterpret_cast<void*>(room->data), data, std::min<std::size_t>(room->len, size));
  room->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

Device* device_at(std::string_view path) {
  constexpr std::string_view kFolder = "/dev/infiniband/";
  if (!path.starts_with(kFolder)) return nullptr;
  for (Device& device : Host::get().devices()) {
    if (device.folder().node_name() == path.substr(kFolder.size())) return &device;
  }
  return nullptr;
}

Context* context_of(int fd) {
  if (fd < 0 || fd >= std::ssize(descriptor_owners)) return nullptr;
  return descriptor_owners[static_cast<std::size_t>(fd)].load(std::memory_order_acquire);
}

int open_context(Device& device, int fd) {
  if (fd >= std::ssize(descriptor_owners)) return EMFILE;
  const Lock lock = device.lock();
  Context& context = device.contexts.emplace_back(device, fd);
  if (!device.plugged()) context.health = Context::Health::kUnplugged;
  set_owner(fd, &context);
  ++device.opens;
  return 0;
}

int open_event_file(Context& context, EventFile& file, std::size_t record_size) {
  if (const int error = file.open(record_size)) return error;
  if (set_owner(file.reader(), &context)) return 0;
  ::close(file.reader());
  return EMFILE;
}

void release_descriptor(Context& context, int fd) {
  set_owner(fd, nullptr);
  if (Host::started() == nullptr) return;  // A forked child's copy.
  const Lock lock = context.device.lock();
  if (fd == context.fd) return close_context(context);
  const auto channel = std::ranges::find(context.channels, fd, &EventFile::reader);
  if (channel == context.channels.end()) return;
  for (Cq& cq : context.cqs) {
    if (cq.channel == &*channel) cq.channel = nullptr;
  }
  context.channels.erase(channel);
}

int answer_uverbs(Context& context, void* request) {
  auto& header = *static_cast<ib_uverbs_ioctl_hdr*>(request);
  const Lock lock = context.device.lock();
  if (context.health == Context::Health::kUnplugged) return EIO;
  for (const Method& known : kMethods) {
    if (known.object == header.object_id && known.method == header.method_id) return known.handler({context, header});
  }
  return EPROTONOSUPPORT;
}

}  // namespace rocesniff::simnic
