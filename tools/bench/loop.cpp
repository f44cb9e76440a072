// The least that a sniffer can do: poll, perhaps run the CRC over each frame, and repost. It shares no capture code
// with the daemon, and checks only what it must to run on the simulated card.

#include <fmt/core.h>
#include <infiniband/verbs.h>
#include <isa-l/crc.h>
#include <unistd.h>

#include <array>
#include <utility>
#include <vector>

#include "rocesniff/base/error.h"
#include "rocesniff/base/mapping.h"
#include "rocesniff/cli/command.h"

namespace rocesniff::bench {
namespace {

constexpr std::uint32_t kDepth = 32768;
constexpr std::uint32_t kPollAtOnce = 256;
constexpr std::uint32_t kWholeSlot = 4288;
constexpr std::uint32_t kSlice = 192;

struct LoopOptions {
  std::uint64_t count = 0;
  bool crc = false;
  bool slice = false;
};

template <typename T>
T* need(T* object, const char* what) {
  if (object == nullptr) throw Error(fmt::format("no {}: run this under simnic", what));
  return object;
}

class Loop {
 public:
  explicit Loop(const LoopOptions& options)
      : options_(options), slot_(options.slice ? kSlice : kWholeSlot), pool_(std::size_t{slot_} * kDepth) {
    ibv_device** devices = need(ibv_get_device_list(nullptr), "device list");
    ibv_context* context = need(ibv_open_device(need(devices[0], "device")), "context");
    ibv_free_device_list(devices);
    ibv_pd* pd = need(ibv_alloc_pd(context), "protection domain");
    const ibv_mr* region = need(ibv_reg_mr(pd, pool_.data(), pool_.size(), IBV_ACCESS_LOCAL_WRITE), "memory region");
    const ibv_mr* sink = need(ibv_alloc_null_mr(pd), "null memory region");
    ibv_cq_init_attr_ex cq{.cqe = kDepth,
                           .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
                           .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                           .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED};
    cq_ = need(ibv_create_cq_ex(context, &cq), "completion queue");
    ibv_qp_init_attr qp{.send_cq = ibv_cq_ex_to_cq(cq_),
                        .recv_cq = ibv_cq_ex_to_cq(cq_),
                        .cap = {.max_recv_wr = kDepth, .max_recv_sge = 2},
                        .qp_type = IBV_QPT_RAW_PACKET};
    qp_ = need(ibv_create_qp(pd, &qp), "queue pair");
    ibv_qp_attr state{.qp_state = IBV_QPS_INIT, .port_num = 1};
    ibv_modify_qp(qp_, &state, IBV_QP_STATE | IBV_QP_PORT);

    for (std::uint32_t i = 0; i < kDepth; ++i) {
      entries_[i] = {{{reinterpret_cast<std::uintptr_t>(pool_.data() + std::size_t{i} * slot_), slot_, region->lkey},
                      {0, 16384, sink->lkey}}};
      requests_[i] = {i, &requests_[(i + 1) % kDepth], entries_[i].data(), options.slice ? 2 : 1};
    }
    repost(kDepth);
    state.qp_state = IBV_QPS_RTR;
    ibv_modify_qp(qp_, &state, IBV_QP_STATE);
    ibv_flow_attr rule{.type = IBV_FLOW_ATTR_SNIFFER, .size = sizeof(ibv_flow_attr), .port = 1};
    need(ibv_create_flow(qp_, &rule), "sniffer rule");
  }

  // Returns a sum over all that it read, so that none of the work can be optimised away.
  std::uint64_t run() {
    std::uint64_t sum = 0;
    std::array<std::uint32_t, kPollAtOnce> lengths{};
    for (std::uint64_t taken = 0; taken < options_.count;) {
      ibv_poll_cq_attr attributes{};
      if (ibv_start_poll(cq_, &attributes) != 0) {
        ::usleep(500);  // Spinning would count as work.
        continue;
      }
      std::uint32_t count = 0;
      do {
        sum += ibv_wc_read_completion_ts(cq_);
        lengths[count++] = std::min(ibv_wc_read_byte_len(cq_), slot_);
      } while (count < kPollAtOnce && ibv_next_poll(cq_) == 0);
      ibv_end_poll(cq_);
      for (std::uint32_t i = 0; options_.crc && i < count; ++i) {
        sum += crc32_gzip_refl(0, pool_.data() + std::size_t{(next_ + i) % kDepth} * slot_, lengths[i]);
      }
      repost(count);
      taken += count;
    }
    return sum;
  }

 private:
  void repost(std::uint32_t count) {
    ibv_recv_wr& last = requests_[(next_ + count - 1) % kDepth];
    ibv_recv_wr* const after = std::exchange(last.next, nullptr);
    ibv_recv_wr* refused = nullptr;
    if (ibv_post_recv(qp_, &requests_[next_], &refused) != 0) throw Error("the card refused a receive");
    last.next = after;
    next_ = (next_ + count) % kDepth;
  }

  LoopOptions options_;
  std::uint32_t slot_;
  Mapping pool_;
  std::vector<std::array<ibv_sge, 2>> entries_{kDepth};
  std::vector<ibv_recv_wr> requests_{kDepth};
  ibv_cq_ex* cq_ = nullptr;
  ibv_qp* qp_ = nullptr;
  std::uint32_t next_ = 0;
};

}  // namespace
}  // namespace rocesniff::bench

int main(int argc, char** argv) {
  rocesniff::bench::LoopOptions options;
  return rocesniff::cli::run("bench-loop", "Polls and reposts.", argc, argv,
                             [&options](rocesniff::cli::Command command) {
                               command.count("--count", options.count, "Frames to take").required();
                               command.flag("--crc", options.crc, "Run the CRC over each frame");
                               command.flag("--slice", options.slice, "Take only the head of each frame");
                               command.on_run([&options] {
                                 fmt::print("{}\n", rocesniff::bench::Loop(options).run());
                                 return 0;
                               });
                             });
}
