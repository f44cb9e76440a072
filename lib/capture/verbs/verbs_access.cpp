#include <cerrno>
#include <utility>
#include <vector>

#include "rocesniff/capture/verbs/ring_access.h"

namespace rocesniff::capture::verbs {
namespace {

class VerbsAccess final : public RingAccess {
 public:
  VerbsAccess(ibv_qp* qp, ibv_cq_ex* cq, const QueuePlan& plan)
      : qp_(qp), cq_(cq), stamped_(plan.timestamps), requests_(plan.depth) {
    for (std::size_t index = 0; index < requests_.size(); ++index) {
      Request& request = requests_[index];
      request.work = {.next = &requests_[(index + 1) % requests_.size()].work, .sg_list = request.scatter.data()};
    }
  }

  Polled poll(const ReceiveBuffers& buffers, std::uint64_t position, std::span<wire::Frame> frames) override {
    ibv_cq_ex* const cq = cq_;
    const bool stamped = stamped_;
    ReceiveBuffers::Cursor cursor(buffers, position);
    std::size_t count = 0;
    ibv_wc_status status = IBV_WC_SUCCESS;
    ibv_poll_cq_attr attributes{};
    int result = ibv_start_poll(cq, &attributes);
    if (result == 0) {
      while ((status = cq->status) == IBV_WC_SUCCESS) {
        frames[count] = cursor.next_frame(ibv_wc_read_byte_len(cq), stamped ? ibv_wc_read_completion_ts(cq) : 0);
        if (++count == frames.size() || (result = ibv_next_poll(cq)) != 0) break;
      }
      ibv_end_poll(cq);
    }
    return {count, cursor.copied(), cursor.on_wire(), result == ENOENT, status, result == ENOENT ? 0 : result};
  }

  int post(const ReceiveBuffers& buffers, std::uint64_t position, std::uint64_t count, bool changed) override {
    const std::size_t first = position % requests_.size();
    for (std::size_t index = first, left = changed ? count : 0; left > 0; --left) {
      requests_[index].scatter = buffers.segments(index);
      requests_[index].work.num_sge = buffers.segment_count();
      if (++index == requests_.size()) index = 0;
    }
    ibv_recv_wr& last = requests_[(first + count - 1) % requests_.size()].work;
    ibv_recv_wr* const rest = std::exchange(last.next, nullptr);
    ibv_recv_wr* refused = nullptr;
    const int error = ibv_post_recv(qp_, &requests_[first].work, &refused);
    last.next = rest;
    return error;
  }

  int arm(std::uint32_t /*events_taken*/) override { return ibv_req_notify_cq(ibv_cq_ex_to_cq(cq_), 0); }

 private:
  struct alignas(64) Request {
    ibv_recv_wr work;
    std::array<ibv_sge, 2> scatter;
  };
  static_assert(sizeof(Request) == 64, "posting a request reads one cache line");

  ibv_qp* qp_;
  ibv_cq_ex* cq_;
  bool stamped_;
  std::vector<Request> requests_;  // Chained in a circle.
};

}  // namespace

std::unique_ptr<RingAccess> make_verbs_access(ibv_qp* qp, ibv_cq_ex* cq, const QueuePlan& plan) {
  return std::make_unique<VerbsAccess>(qp, cq, plan);
}

}  // namespace rocesniff::capture::verbs
