#pragma once

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>

#include <boost/align/aligned_allocator.hpp>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <vector>

#include "rocesniff/base/files.h"
#include "setup/control_address.h"

namespace rocesniff::simnic {

// Injects faults, and returns the statistics.
inline nlohmann::json control(const std::string& faults = "") {
  const Fd socket = ControlAddress(std::getenv(kScratchVariable)).connect();
  write_all(socket.get(), (faults + "\n").data(), faults.size() + 1);
  std::string reply(1 << 16, '\0');
  reply.resize(static_cast<std::size_t>(::recv(socket.get(), reply.data(), reply.size(), MSG_WAITALL)));
  return nlohmann::json::parse(reply);
}

inline bool readable(int fd, int milliseconds) {
  pollfd waiting{fd, POLLIN, 0};
  return ::poll(&waiting, 1, milliseconds) == 1;
}

// A sniffer that a test can stop at any step of its set-up.
struct Rig {
  static constexpr std::uint32_t kDepth = 16;
  static constexpr std::uint32_t kSlot = 2048;
  static constexpr std::uint8_t kUntouched = 0xa5;

  explicit Rig(const std::string& name = "unpaced", std::uint32_t cq_size = kDepth) {
    ibv_device** list = ibv_get_device_list(nullptr);
    for (ibv_device** device = list; *device != nullptr; ++device) {
      if (name == ibv_get_device_name(*device)) context = ibv_open_device(*device);
    }
    ibv_free_device_list(list);
    pd = ibv_alloc_pd(context);
    mr = ibv_reg_mr(pd, memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE);
    channel = ibv_create_comp_channel(context);
    for (const int fd : {channel->fd, context->async_fd}) ::fcntl(fd, F_SETFL, O_NONBLOCK);
    ibv_cq_init_attr_ex wanted{.cqe = cq_size,
                               .channel = channel,
                               .wc_flags = IBV_WC_EX_WITH_BYTE_LEN,
                               .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                               .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED};
    if (name != "rxe") wanted.wc_flags |= IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
    cq = ibv_create_cq_ex(context, &wanted);
  }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() {
    if (flow != nullptr) ibv_destroy_flow(flow);
    if (qp != nullptr) ibv_destroy_qp(qp);
    ibv_destroy_cq(plain_cq());
    ibv_destroy_comp_channel(channel);
    ibv_dereg_mr(mr);
    ibv_dealloc_pd(pd);
    ibv_close_device(context);
  }

  ibv_cq* plain_cq() const { return ibv_cq_ex_to_cq(cq); }
  std::uint8_t* slot(std::uint64_t index) { return memory.data() + index * kSlot; }
  ibv_sge buffer(std::uint64_t index, std::uint32_t length = kSlot) {
    return {reinterpret_cast<std::uintptr_t>(slot(index)), length, mr->lkey};
  }

  // These return 0 or the errno.
  int create_qp(std::uint32_t depth = kDepth) {
    ibv_qp_init_attr wanted{.send_cq = plain_cq(),
                            .recv_cq = plain_cq(),
                            .cap = {.max_recv_wr = depth, .max_recv_sge = 2},
                            .qp_type = IBV_QPT_RAW_PACKET};
    qp = ibv_create_qp(pd, &wanted);
    return qp == nullptr ? errno : 0;
  }
  int move_to(ibv_qp_state state, int mask = 0) const {
    ibv_qp_attr wanted{.qp_state = state, .port_num = 1};
    return ibv_modify_qp(qp, &wanted, IBV_QP_STATE | mask);
  }
  int post(std::uint64_t id, std::vector<ibv_sge> list) const {
    ibv_recv_wr request{id, nullptr, list.data(), static_cast<int>(list.size())};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(qp, &request, &refused);
  }
  int attach(std::uint8_t specs = 0) {
    struct {
      ibv_flow_attr attributes;
      ibv_flow_spec_eth spec;
    } rule{{.type = IBV_FLOW_ATTR_SNIFFER, .size = sizeof(ibv_flow_attr), .num_of_specs = specs, .port = 1},
           {.type = IBV_FLOW_SPEC_ETH, .size = sizeof(ibv_flow_spec_eth)}};
    flow = ibv_create_flow(qp, &rule.attributes);
    return flow == nullptr ? errno : 0;
  }

  Rig& ready(std::uint32_t buffers = 0) {
    create_qp();
    move_to(IBV_QPS_INIT, IBV_QP_PORT);
    move_to(IBV_QPS_RTR);
    for (std::uint32_t i = 0; i < buffers; ++i) post(i, {buffer(i)});
    return *this;
  }
  int start_poll() const {
    ibv_poll_cq_attr none{};
    return ibv_start_poll(cq, &none);
  }
  void wait_and_start_poll() const {
    while (start_poll() != 0) std::this_thread::yield();
  }
  // All that there are, once there are that many.
  std::vector<ibv_wc> poll(std::size_t least = 0) const {
    std::vector<ibv_wc> completions;
    for (ibv_wc next{};;) {
      if (ibv_poll_cq(plain_cq(), 1, &next) == 1) {
        completions.push_back(next);
      } else if (completions.size() >= least) {
        return completions;
      }
    }
  }
  // The card reads its doorbells before it answers a query.
  void settle() const {
    ibv_qp_attr now{};
    ibv_qp_init_attr at_creation{};
    ibv_query_qp(qp, &now, IBV_QP_STATE, &at_creation);
  }
  // -1 if there is none.
  int next_event(bool acknowledge = true) const {
    ibv_async_event event{};
    if (ibv_get_async_event(context, &event) != 0) return -1;
    if (acknowledge) ibv_ack_async_event(&event);
    return event.event_type;
  }
  bool take_wakeup() const {
    ibv_cq* woken = nullptr;
    void* user_data = nullptr;
    return ibv_get_cq_event(channel, &woken, &user_data) == 0;
  }

  // Aligned as a program's buffers are, since the card writes whole cache lines another way.
  using Memory = std::vector<std::uint8_t, boost::alignment::aligned_allocator<std::uint8_t, 64>>;
  Memory memory = Memory((kDepth + 1) * kSlot, kUntouched);
  ibv_context* context = nullptr;
  ibv_pd* pd = nullptr;
  ibv_mr* mr = nullptr;
  ibv_comp_channel* channel = nullptr;
  ibv_cq_ex* cq = nullptr;
  ibv_qp* qp = nullptr;
  ibv_flow* flow = nullptr;
};

}  // namespace rocesniff::simnic
