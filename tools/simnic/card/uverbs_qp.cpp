// Queue pairs and flow rules.
#include <linux/capability.h>
#include <rdma/mlx4-abi.h>
#include <rdma/mlx5-abi.h>

#include <bit>

#include "card/uverbs.h"

namespace rocesniff::simnic {
namespace {

constexpr std::uint32_t kMostScatterEntries = 30;
constexpr std::uint32_t kSegmentSize = 16;

int check_qp_request(const Profile& profile, const ib_uverbs_ex_create_qp& wanted, const Qp& qp) {
  const bool raw = wanted.qp_type == IBV_QPT_RAW_PACKET;
  if (raw && !Host::get().has_capability(CAP_NET_RAW)) return EPERM;
  if (qp.pd == nullptr || qp.completions == nullptr || qp.send_completions == nullptr || wanted.is_srq != 0)
    return EINVAL;
  if (profile.driver == Driver::kRxe || (!raw && wanted.qp_type != IBV_QPT_UD)) return EOPNOTSUPP;
  if (profile.infiniband && profile.driver == Driver::kMlx5) return EINVAL;
  if (std::max(wanted.max_recv_wr, wanted.max_send_wr) > static_cast<std::uint32_t>(profile.max_receives))
    return EINVAL;
  if (std::max(wanted.max_recv_sge, wanted.max_send_sge) > kMostScatterEntries) return EINVAL;
  return qp.completions->stamped && !profile.free_running_stamps ? EOPNOTSUPP : 0;
}

// Each of these two returns the number of WQEs.
std::uint32_t locate_mlx5_wqes(const mlx5_ib_create_qp& given, Qp& qp) {
  const std::uint32_t signature = (given.flags & MLX5_QP_FLAG_SIGNATURE) != 0 ? kSegmentSize : 0;
  qp.wqes = reinterpret_cast<const std::uint8_t*>(given.buf_addr + signature);
  qp.wqe_size = 1U << given.rq_wqe_shift;
  qp.segments = (qp.wqe_size - signature) / kSegmentSize;
  qp.doorbell = reinterpret_cast<const std::uint32_t*>(given.db_addr);
  qp.user_index = given.uidx;
  return given.rq_wqe_count;
}

std::uint32_t locate_mlx4_wqes(const mlx4_ib_create_qp& given, const ib_uverbs_ex_create_qp& wanted, Qp& qp) {
  qp.segments = std::bit_ceil(wanted.max_recv_sge);
  qp.wqe_size = qp.segments * kSegmentSize;
  // The queue with the larger WQEs comes first.
  const std::uint64_t send_stride = std::uint64_t{1} << given.log_sq_stride;
  const std::uint64_t offset = qp.wqe_size > send_stride ? 0 : send_stride << given.log_sq_bb_count;
  qp.wqes = reinterpret_cast<const std::uint8_t*>(given.buf_addr + offset);
  qp.doorbell = reinterpret_cast<const std::uint32_t*>(given.db_addr);
  return std::bit_ceil(wanted.max_recv_wr);
}

int make_qp(const Command& command, const ib_uverbs_ex_create_qp& wanted) {
  Context& context = command.context;
  Qp qp;
  qp.handle = command.device.new_handle();
  qp.context = &context;
  qp.user_object = reinterpret_cast<ibv_qp*>(wanted.user_handle);
  qp.pd = find_object(context.pds, wanted.pd_handle);
  qp.completions = find_object(context.cqs, wanted.recv_cq_handle);
  qp.send_completions = find_object(context.cqs, wanted.send_cq_handle);
  // None of the QPs of generated traffic, and below the bit by which mlx4 marks XRC.
  qp.number = 0x7f0000 | (qp.handle & 0xffff);
  qp.type = static_cast<ibv_qp_type>(wanted.qp_type);
  if (const int error = command.refusal(Call::kCreateQp)) return error;
  if (const int error = check_qp_request(command.device.profile(), wanted, qp)) return error;
  const std::uint32_t count = command.driver() == Driver::kMlx5
                                  ? locate_mlx5_wqes(command.driver_request<mlx5_ib_create_qp>(), qp)
                                  : locate_mlx4_wqes(command.driver_request<mlx4_ib_create_qp>(), wanted, qp);
  if (const int error = qp.pin.take(std::uint64_t{count} * qp.wqe_size)) return error;
  qp.receives.resize(std::max(count, 1U));

  ib_uverbs_ex_create_qp_resp reply{};
  reply.base.qp_handle = qp.handle;
  reply.base.qpn = qp.number;
  reply.base.max_send_wr = wanted.max_send_wr;
  reply.base.max_recv_wr = count;
  reply.base.max_send_sge = wanted.max_send_sge;
  reply.base.max_recv_sge = qp.segments;
  reply.response_length = sizeof reply;
  command.reply(reply);
  context.qps.push_back(std::move(qp));
  return 0;
}

// The kernel's table of transitions, for raw packet and UD QPs.
bool is_valid_transition(const Qp& qp, ibv_qp_state next, int mask) {
  const int ud = qp.type == IBV_QPT_UD ? ~0 : 0;
  const int keys = ud & (IBV_QP_PKEY_INDEX | IBV_QP_QKEY);
  const auto takes = [mask](int required, int optional) {
    return (mask & required) == required && (mask & ~(required | optional | IBV_QP_STATE)) == 0;
  };
  switch (next) {
    case IBV_QPS_RESET:
    case IBV_QPS_ERR: return takes(0, 0) && (next == IBV_QPS_RESET || qp.state != IBV_QPS_RESET);
    case IBV_QPS_INIT:
      return qp.state == IBV_QPS_RESET ? takes(IBV_QP_PORT | keys, 0)
                                       : qp.state == IBV_QPS_INIT && takes(0, keys | (ud & IBV_QP_PORT));
    case IBV_QPS_RTR: return qp.state == IBV_QPS_INIT && takes(0, keys);
    case IBV_QPS_RTS:
      return qp.state == IBV_QPS_RTR && takes(ud & IBV_QP_SQ_PSN, ud & (IBV_QP_CUR_STATE | IBV_QP_QKEY));
    default: return false;
  }
}

int check_flow_request(const Command& command, const Qp* qp, const ib_uverbs_flow_attr& rule) {
  const Profile& profile = command.device.profile();
  if (!Host::get().has_capability(CAP_NET_RAW)) return EPERM;
  if (const int error = command.refusal(Call::kCreateFlow)) return error;
  if (qp == nullptr || rule.flags != 0 || command.device.wire_of(rule.port) == nullptr) return EINVAL;
  if (!profile.sniffer_rule || rule.type != IBV_FLOW_ATTR_SNIFFER) return EOPNOTSUPP;
  return qp->type == (profile.infiniband ? IBV_QPT_UD : IBV_QPT_RAW_PACKET) ? 0 : EINVAL;
}

// The card catches up before the QP changes. A fault that is due meanwhile may take the QP away.
Qp* settled_qp(const Command& command, std::uint32_t handle) {
  command.device.catch_up();
  return find_object(command.context.qps, handle);
}

}  // namespace

int uverbs::create_qp(const Command& command) {
  const auto wanted = command.request<ib_uverbs_create_qp>();
  return make_qp(command,
                 {wanted.user_handle, wanted.pd_handle, wanted.send_cq_handle, wanted.recv_cq_handle, wanted.srq_handle,
                  wanted.max_send_wr, wanted.max_recv_wr, wanted.max_send_sge, wanted.max_recv_sge,
                  wanted.max_inline_data, wanted.sq_sig_all, wanted.qp_type, wanted.is_srq});
}

int uverbs::create_qp_ex(const Command& command) { return make_qp(command, command.request<ib_uverbs_ex_create_qp>()); }

int uverbs::modify_qp(const Command& command) {
  const auto wanted = command.request<ib_uverbs_modify_qp>();
  Qp* qp = settled_qp(command, wanted.qp_handle);
  if (const int error = command.refusal(Call::kModifyQp)) return error;
  if (qp == nullptr) return EINVAL;
  const auto mask = static_cast<int>(wanted.attr_mask);
  const ibv_qp_state next = (mask & IBV_QP_STATE) != 0 ? static_cast<ibv_qp_state>(wanted.qp_state) : qp->state;
  if (!is_valid_transition(*qp, next, mask)) return EINVAL;
  if ((mask & IBV_QP_PORT) != 0) {
    Port* port = command.device.wire_of(wanted.port_num);
    if (port == nullptr || (command.device.profile().infiniband && qp->type == IBV_QPT_RAW_PACKET)) return EINVAL;
    qp->port = port;
  }
  const DmaScope dma;
  if (next == IBV_QPS_RESET) qp->reset();
  if (next == IBV_QPS_ERR) qp->fail();
  qp->state = next;
  if (next == IBV_QPS_RTS) qp->counter_waits = false;
  command.device.wake();
  return 0;
}

int uverbs::query_qp(const Command& command) {
  const Qp* qp = settled_qp(command, command.request<ib_uverbs_query_qp>().qp_handle);
  if (!command.context.well()) return EIO;
  if (qp == nullptr) return EINVAL;
  ib_uverbs_query_qp_resp reply{};
  reply.qp_state = reply.cur_qp_state = static_cast<std::uint8_t>(qp->state);
  reply.max_recv_wr = static_cast<std::uint32_t>(qp->receives.size());
  reply.max_recv_sge = qp->segments;
  reply.port_num = static_cast<std::uint8_t>(qp->port == nullptr ? 0 : qp->port->settings.name.port);
  command.reply(reply);
  return 0;
}

int uverbs::destroy_qp(const Command& command) {
  Context& context = command.context;
  Qp* qp = settled_qp(command, command.request<ib_uverbs_destroy_qp>().qp_handle);
  if (qp == nullptr) return context.well() ? EINVAL : EIO;
  if (std::ranges::count(context.flows, qp, &Flow::qp) > 0) return EBUSY;
  const ib_uverbs_destroy_qp_resp taken{
      qp->async_events - context.async_events.withdraw(reinterpret_cast<std::uintptr_t>(qp->user_object))};
  if (taken.events_reported != qp->user_object->events_completed)
    abort_on_misuse("a QP is destroyed with events unacknowledged or acknowledged twice, which would block for ever");
  command.reply(taken);
  qp->reset();
  erase_object(context.qps, qp);
  return 0;
}

int uverbs::create_flow(const Command& command) {
  const auto wanted = command.request<ib_uverbs_create_flow>();
  Qp* qp = settled_qp(command, wanted.qp_handle);
  if (const int error = check_flow_request(command, qp, wanted.flow_attr)) return error;
  if (wanted.flow_attr.num_of_specs != 0)
    abort_on_misuse("a sniffer rule has match specs, which the card would silently discard");
  if (qp->posted() == 0) Host::get().warn("the flow rule is created before any receive buffer is posted");
  const Flow flow{command.device.new_handle(), qp, command.device.wire_of(wanted.flow_attr.port)};
  command.context.flows.push_back(flow);
  command.reply(ib_uverbs_create_flow_resp{.flow_handle = flow.handle});
  flow.port->attach(*qp);
  command.device.wake();
  return 0;
}

int uverbs::destroy_flow(const Command& command) {
  command.device.catch_up();
  const Flow* flow = find_object(command.context.flows, command.request<ib_uverbs_destroy_flow>().flow_handle);
  if (flow == nullptr) return command.context.well() ? EINVAL : EIO;
  flow->port->detach(*flow->qp);
  erase_object(command.context.flows, flow);
  command.device.publish_counters();
  return 0;
}

}  // namespace rocesniff::simnic
