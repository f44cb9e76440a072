// Queue pairs and flow rules.
#include <linux/capability.h>

#include <algorithm>
#include <bit>

#include "card/entry.h"

namespace rocesniff::simnic {
namespace {

constexpr std::uint32_t kMostScatterEntries = 30;
constexpr std::uint64_t kScatterEntryBytes = 16;

int check_qp_request(const Profile& profile, const ibv_qp_init_attr& wanted) {
  const ibv_qp_cap& size = wanted.cap;
  const bool raw = wanted.qp_type == IBV_QPT_RAW_PACKET;
  if (raw && !Host::get().has_capability(CAP_NET_RAW)) return EPERM;
  if (wanted.send_cq == nullptr || wanted.recv_cq == nullptr || wanted.srq != nullptr) return EINVAL;
  if (raw ? profile.driver == Driver::kRxe : wanted.qp_type != IBV_QPT_UD) return EOPNOTSUPP;
  if (profile.infiniband && profile.driver == Driver::kMlx5) return EINVAL;
  if (std::max(size.max_recv_wr, size.max_send_wr) > static_cast<std::uint32_t>(profile.max_receives)) return EINVAL;
  if (std::max(size.max_recv_sge, size.max_send_sge) > kMostScatterEntries) return EINVAL;
  return Cq::of(wanted.recv_cq).stamped && !profile.free_running_stamps ? EOPNOTSUPP : 0;
}

// The kernel's table of transitions, for raw packet and UD QPs.
bool is_valid_transition(const Qp& qp, ibv_qp_state next, int mask) {
  const int ud = qp.qp_type == IBV_QPT_UD ? ~0 : 0;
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

int post_recv(ibv_qp* handle, ibv_recv_wr* requests, ibv_recv_wr** refused) {
  Qp& qp = *static_cast<Qp*>(handle);
  Cq& cq = qp.completions();
  if (cq.poller.load(std::memory_order_relaxed) == ::pthread_self())
    abort_on_misuse("a receive is posted between ibv_start_poll and ibv_end_poll, which can overrun the CQ");
  Device& device = *cq.device;
  const Lock lock = device.lock();
  int error = device.injected_error(Call::kPostRecv);
  if (qp.state == IBV_QPS_RESET) error = EINVAL;
  if (error == 0) {
    if (qp.port != nullptr && qp.port->paced()) qp.port->advance();
    error = qp.post(requests);
    if (qp.state == IBV_QPS_ERR) qp.flush();
    if (cq.armed && cq.channel != nullptr) static_cast<Channel*>(cq.channel)->schedule();
  }
  if (error != 0) *refused = requests;
  return error;
}

int check_flow_request(const Verb& verb, const Qp& qp, const ibv_flow_attr& rule) {
  const Profile& profile = verb.device.profile();
  if (!Host::get().has_capability(CAP_NET_RAW)) return EPERM;
  if (const int error = verb.refusal(Call::kCreateFlow)) return error;
  if (rule.comp_mask != 0 || rule.flags != 0 || verb.device.wire_of(rule.port) == nullptr) return EINVAL;
  if (!profile.sniffer_rule || profile.driver == Driver::kRxe || rule.type != IBV_FLOW_ATTR_SNIFFER) return EOPNOTSUPP;
  return qp.qp_type == (profile.infiniband ? IBV_QPT_UD : IBV_QPT_RAW_PACKET) ? 0 : EINVAL;
}

ibv_flow* create_flow(ibv_qp* handle, ibv_flow_attr* rule) {
  const Verb verb(handle->context);
  Qp& qp = *static_cast<Qp*>(handle);
  if (const int error = check_flow_request(verb, qp, *rule)) return null_with_errno(error);
  if (rule->num_of_specs != 0) abort_on_misuse("a sniffer rule has match specs, which the card would silently discard");
  if (qp.posted() == 0) Host::get().warn("the flow rule is created before any receive buffer is posted");
  auto* flow = new Flow{{0, handle->context, verb.device.next_handle++}, &qp, verb.device.wire_of(rule->port)};
  ++qp.flows;
  ++verb.context.live.flows;
  flow->port->attach(qp);
  verb.device.reschedule();
  return flow;
}

int destroy_flow(ibv_flow* handle) {
  const Verb verb(handle->context);
  if (const int error = verb.destroy_refusal()) return error;
  auto* flow = static_cast<Flow*>(handle);
  flow->port->detach(*flow->qp);
  verb.device.publish_counters();
  --flow->qp->flows;
  --verb.context.live.flows;
  delete flow;
  return 0;
}

}  // namespace

void install_qp_operations(Context& context) {
  context.ibv_create_flow = create_flow;
  context.ibv_destroy_flow = destroy_flow;
  context.context.ops.post_recv = post_recv;
  context.context.ops.post_send = [](ibv_qp* /*qp*/, ibv_send_wr* requests, ibv_send_wr** refused) {
    *refused = requests;
    return EOPNOTSUPP;
  };
}

SIMNIC_EXPORT ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* wanted) {
  const Verb verb(pd->context);
  const Profile& profile = verb.device.profile();
  if (const int error = verb.refusal(Call::kCreateQp)) return null_with_errno(error);
  if (const int error = check_qp_request(profile, *wanted)) return null_with_errno(error);
  const std::uint32_t slots = std::bit_ceil(wanted->cap.max_recv_wr);
  const std::uint32_t entries = std::bit_ceil(wanted->cap.max_recv_sge);
  if (const int error = Host::get().pin(slots * kScatterEntryBytes * entries)) return null_with_errno(error);
  if (wanted->cap.max_recv_wr != 0)
    wanted->cap.max_recv_wr = std::min(slots, static_cast<std::uint32_t>(profile.max_receives));
  wanted->cap.max_recv_sge = entries;

  auto* qp = new Qp();
  qp->context = pd->context;
  qp->qp_context = wanted->qp_context;
  qp->pd = pd;
  qp->send_cq = wanted->send_cq;
  qp->recv_cq = wanted->recv_cq;
  // High, so that it is none of the QPs of generated traffic.
  qp->qp_num = qp->handle = 0xff0000 | (verb.device.next_handle++ & 0xffff);
  qp->state = IBV_QPS_RESET;
  qp->qp_type = wanted->qp_type;
  qp->owner = &verb.context;
  qp->capacity = wanted->cap;
  qp->ring.resize(slots);
  qp->index_mask = slots - 1;
  qp->locked_bytes = slots * kScatterEntryBytes * entries;
  ++static_cast<Pd*>(pd)->users;
  ++Cq::of(qp->send_cq).users;
  ++Cq::of(qp->recv_cq).users;
  qp->completions().receivers.push_back(qp);
  ++verb.context.live.qps;
  return verb.context.qps.emplace_back(qp);
}

SIMNIC_EXPORT int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* wanted, int mask) {
  const Verb verb(handle->context);
  Qp& qp = *static_cast<Qp*>(handle);
  if (const int error = verb.refusal(Call::kModifyQp)) return error;
  verb.device.catch_up();
  const ibv_qp_state next = (mask & IBV_QP_STATE) != 0 ? wanted->qp_state : qp.state;
  if (!is_valid_transition(qp, next, mask)) return EINVAL;
  if ((mask & IBV_QP_PORT) != 0) {
    Port* port = verb.device.wire_of(wanted->port_num);
    if (port == nullptr || (verb.device.profile().infiniband && qp.qp_type == IBV_QPT_RAW_PACKET)) return EINVAL;
    qp.port = port;
  }
  if (next == IBV_QPS_RESET) qp.reset();
  if (next == IBV_QPS_ERR) qp.fail();
  qp.state = next;
  if (next == IBV_QPS_RTS) qp.counter_waits = false;
  verb.device.reschedule();
  return 0;
}

SIMNIC_EXPORT int ibv_query_qp(ibv_qp* handle, ibv_qp_attr* now, int /*mask*/, ibv_qp_init_attr* at_creation) {
  const Verb verb(handle->context);
  if (verb.context.health != Context::Health::kWell) return EIO;
  const Qp& qp = *static_cast<Qp*>(handle);
  *now = {};
  now->qp_state = now->cur_qp_state = qp.state;
  now->cap = qp.capacity;
  now->port_num = static_cast<std::uint8_t>(qp.port == nullptr ? 0 : qp.port->settings.name.port);
  *at_creation = {qp.qp_context, qp.send_cq, qp.recv_cq, nullptr, qp.capacity, qp.qp_type, 0};
  return 0;
}

SIMNIC_EXPORT int ibv_destroy_qp(ibv_qp* handle) {
  const Verb verb(handle->context);
  auto* qp = static_cast<Qp*>(handle);
  if (const int error = verb.destroy_refusal()) return error;
  if (qp->flows > 0) return EBUSY;
  if (qp->unacknowledged_events > 0)
    abort_on_misuse("a QP is destroyed with events unacknowledged, which would block for ever");
  qp->reset();
  verb.context.forget_events(handle);
  std::erase(verb.context.qps, qp);
  Host::get().unpin(qp->locked_bytes);
  --static_cast<Pd*>(qp->pd)->users;
  --Cq::of(qp->send_cq).users;
  --Cq::of(qp->recv_cq).users;
  std::erase(qp->completions().receivers, qp);
  --verb.context.live.qps;
  delete qp;
  return 0;
}

}  // namespace rocesniff::simnic
