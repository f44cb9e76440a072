#include "rocesniff/capture/verbs/sniffer_queue.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace rocesniff::capture::verbs {
namespace {

// One interrupt for many frames, at the price of a delay that no reader of ours notices.
constexpr std::uint16_t kFramesPerInterrupt = 128;
constexpr std::uint16_t kInterruptDelayMicroseconds = 200;

template <typename T>
Handle<T> created(T* object, FailedCall::Step step, const char* call) {
  if (object == nullptr) throw FailedCall{step, call, errno};
  return Handle<T>(object);
}

void make_nonblocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

// Only a preference, so failing to state it is no error.
void prefer_numa_node(const Mapping& memory, int node) {
  constexpr int kNodesInMask = 64;
  if (node < 0 || node >= kNodesInMask) return;
  const std::uint64_t mask = std::uint64_t{1} << node;
  syscall(SYS_mbind, memory.data(), memory.size(), MPOL_PREFERRED, &mask, kNodesInMask + 1, 0);
}

// mbind cannot split a huge page.
std::size_t in_huge_pages(std::size_t size) { return (size + 2 * kMiB - 1) / (2 * kMiB) * (2 * kMiB); }

}  // namespace

SnifferQueue::SnifferQueue(ibv_context* context, const RdmaPort& port, const QueuePlan& plan, Rings rings,
                           const BindDropCounter& bind)
    : plan_(plan), port_(port.name.port), pool_(in_huge_pages(plan.pool_size()), Mapping::Pages::kReservedHuge) {
  pd_ = created(ibv_alloc_pd(context), FailedCall::kAllocPd, "ibv_alloc_pd");
  register_pool(port.numa_node);
  create_cq(context);
  create_qp(port.infiniband);
  try {
    if (bind) own_drop_counter_ = bind(port.name, qp_->qp_num);
  } catch (const Error&) {
    own_drop_counter_ = nullptr;  // The port's shared counter will do.
  }

  const int datagram_keys = port.infiniband ? IBV_QP_PKEY_INDEX | IBV_QP_QKEY : 0;
  move_qp({.qp_state = IBV_QPS_INIT, .port_num = static_cast<std::uint8_t>(port_)},
          IBV_QP_STATE | IBV_QP_PORT | datagram_keys);
  const ReceiveBuffers::Keys keys{pool_mr_->lkey, null_mr_ ? null_mr_->lkey : 0};
  ring_ = std::make_unique<ReceiveRing>(plan_, pool_.data(), keys, make_verbs_access(qp_.get(), cq_.get(), plan_));
  ring_->refill(ReceiveRing::Whole::kAll);
  if (const QueueFault fault = ring_->fault()) throw FailedCall{FailedCall::kPost, "ibv_post_recv", fault.error};
  move_qp({.qp_state = IBV_QPS_RTR}, IBV_QP_STATE);
  if (rings != Rings::kVerbs) go_direct(rings);
}

void SnifferQueue::go_direct(Rings rings) {
  std::unique_ptr<RingAccess> direct = make_direct_access(qp_.get(), cq_.get(), plan_);
  if (!direct) return;
  direct_ = true;
  std::unique_ptr<RingAccess>& access = ring_->access();
  access = rings == Rings::kCompared ? make_compared_access(std::move(direct), std::move(access)) : std::move(direct);
}

SnifferQueue::~SnifferQueue() {
  detach();
  drain_cq();
  own_drop_counter_ = nullptr;
  qp_.reset();
  // ibv_destroy_cq waits for these for ever.
  if (unacknowledged_ != 0) ibv_ack_cq_events(ibv_cq_ex_to_cq(cq_.get()), unacknowledged_);
}

void SnifferQueue::register_pool(int numa_node) {
  // The null MR comes first, so that a card without one does not have a pool pinned for nothing.
  if (plan_.slice != 0) {
    null_mr_.reset(ibv_alloc_null_mr(pd_.get()));
    if (!null_mr_) throw NoNullMr{errno};
  }
  prefer_numa_node(pool_, numa_node);
  pool_mr_ = created(ibv_reg_mr(pd_.get(), pool_.data(), plan_.pool_size(), IBV_ACCESS_LOCAL_WRITE),
                     FailedCall::kRegisterMr, "ibv_reg_mr");
}

void SnifferQueue::create_cq(ibv_context* context) {
  channel_ = created(ibv_create_comp_channel(context), FailedCall::kChannel, "ibv_create_comp_channel");
  make_nonblocking(channel_->fd);
  make_nonblocking(context->async_fd);

  ibv_cq_init_attr_ex attributes{};
  attributes.cqe = plan_.depth;
  attributes.channel = channel_.get();
  attributes.wc_flags = IBV_WC_EX_WITH_BYTE_LEN;
  if (plan_.timestamps) attributes.wc_flags |= IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
  attributes.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
  attributes.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
  cq_ = created(ibv_create_cq_ex(context, &attributes), FailedCall::kCreateCq, "ibv_create_cq_ex");

  const auto frames = static_cast<std::uint16_t>(std::min<std::uint32_t>(kFramesPerInterrupt, plan_.depth / 8));
  ibv_modify_cq_attr moderation{IBV_CQ_ATTR_MODERATE, {frames, kInterruptDelayMicroseconds}};
  ibv_modify_cq(ibv_cq_ex_to_cq(cq_.get()), &moderation);  // Not every card can.
}

void SnifferQueue::create_qp(bool infiniband) {
  ibv_qp_init_attr attributes{};
  attributes.send_cq = attributes.recv_cq = ibv_cq_ex_to_cq(cq_.get());
  attributes.cap.max_recv_wr = plan_.depth;
  attributes.cap.max_recv_sge = plan_.segments();
  attributes.qp_type = infiniband ? IBV_QPT_UD : IBV_QPT_RAW_PACKET;
  qp_ = created(ibv_create_qp(pd_.get(), &attributes), FailedCall::kCreateQp, "ibv_create_qp");
}

void SnifferQueue::move_qp(ibv_qp_attr attributes, int mask) {
  if (const int error = ibv_modify_qp(qp_.get(), &attributes, mask)) {
    throw FailedCall{FailedCall::kModifyQp, "ibv_modify_qp", error};
  }
}

void SnifferQueue::attach() {
  ibv_flow_attr attributes{};
  attributes.type = IBV_FLOW_ATTR_SNIFFER;
  attributes.size = sizeof attributes;
  attributes.port = static_cast<std::uint8_t>(port_);
  rule_ = created(ibv_create_flow(qp_.get(), &attributes), FailedCall::kCreateFlow, "ibv_create_flow");
}

int SnifferQueue::take_wakeups() {
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  while (ibv_get_cq_event(channel_.get(), &cq, &cq_context) == 0) ++unacknowledged_;
  return errno == EAGAIN || errno == EINTR ? 0 : errno;
}

void SnifferQueue::drain_cq() {
  std::array<wire::Frame, kBatchFrames> frames;
  while (ring_->harvest(frames).count > 0) continue;
}

}  // namespace rocesniff::capture::verbs
