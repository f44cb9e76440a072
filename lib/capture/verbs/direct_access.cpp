#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <cerrno>

#include "rocesniff/capture/verbs/dma_barrier.h"
#include "rocesniff/capture/verbs/ring_access.h"

namespace rocesniff::capture::verbs {
namespace {

constexpr std::uint32_t kCqIndexMask = 0xffffff;
constexpr std::uint32_t kReceiveIndexMask = 0xffff;
constexpr std::uint8_t kSolicitedBit = 2;  // Of a CQE's last byte.
constexpr std::uint64_t kCqesAhead = 32;
// The words of a CQ's doorbell record.
constexpr int kConsumerIndex = 0, kArmCommand = 1;

template <typename T>
void write_to_card(T* place, T value) {
  *static_cast<volatile T*>(place) = value;
}

ibv_wc_status status_of(const mlx5_cqe64& failed) {
  switch (reinterpret_cast<const mlx5_err_cqe&>(failed).syndrome) {
    case MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR: return IBV_WC_LOC_LEN_ERR;
    case MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR: return IBV_WC_LOC_QP_OP_ERR;
    case MLX5_CQE_SYNDROME_LOCAL_PROT_ERR: return IBV_WC_LOC_PROT_ERR;
    case MLX5_CQE_SYNDROME_WR_FLUSH_ERR: return IBV_WC_WR_FLUSH_ERR;
    case MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR: return IBV_WC_LOC_ACCESS_ERR;
    default: return IBV_WC_GENERAL_ERR;
  }
}

// The CQ serves this one receive queue, so a request's position is also that of its CQE.
class DirectAccess final : public RingAccess {
 public:
  DirectAccess(const mlx5dv_qp& qp, const mlx5dv_cq& cq, const QueuePlan& plan)
      : qp_(qp),
        cq_(cq),
        // Of a 128-byte CQE, the second half counts.
        cqes_(static_cast<const std::uint8_t*>(cq.buf) + cq.cqe_size - sizeof(mlx5_cqe64)),
        stamp_mask_(plan.timestamps ? ~std::uint64_t{0} : 0) {}

  Polled poll(const ReceiveBuffers& buffers, std::uint64_t position, std::span<wire::Frame> frames) override {
    // All the owner bytes first: their cache misses then overlap, and one barrier does for the batch.
    const std::size_t stride = cq_.cqe_size;
    const std::size_t place = position & (cq_.cqe_cnt - 1);
    const std::uint8_t* const first = cqes_ + place * stride;
    const std::size_t most = std::min<std::size_t>(frames.size(), cq_.cqe_cnt - place);
    const std::uint8_t lap = owner_for(position);
    const std::uint8_t* next = first;
    std::uint8_t state = 0;
    for (const std::uint8_t* const end = first + most * stride; next != end; next += stride) {
      __builtin_prefetch(next + kCqesAhead * sizeof(mlx5_cqe64));
      if ((state = state_of(cqe_at(next)) ^ lap) != MLX5_CQE_RESP_SEND << 4) break;
    }
    barrier_before_reading();

    const std::uint64_t stamp_mask = stamp_mask_;
    ReceiveBuffers::Cursor cursor(buffers, position);
    wire::Frame* frame = frames.data();
    for (const std::uint8_t* at = first; at != next; at += stride)
      *frame++ = cursor.next_frame(be32toh(cqe_at(at).byte_cnt), be64toh(cqe_at(at).timestamp) & stamp_mask);
    const auto count = static_cast<std::size_t>(frame - frames.data());
    Polled polled{count, cursor.copied(), cursor.on_wire()};
    if (count == most) {
      const std::size_t later = (place + count) & (cq_.cqe_cnt - 1);
      polled.upcoming = {static_cast<const std::uint8_t*>(cq_.buf) + later * stride, (cq_.cqe_cnt - later) * stride};
    } else if (!is_written(state)) {
      polled.empty = true;
    } else if (state >> 4 == MLX5_CQE_RESP_ERR) {
      polled.failure = status_of(cqe_at(next));
    } else {
      polled.error = EBADMSG;  // Such as a compressed CQE, which we did not ask for.
    }
    if (polled.taken() > 0) {
      consumed_ = (position + polled.taken()) & kCqIndexMask;
      barrier_before_doorbell();
      write_to_card(&cq_.dbrec[kConsumerIndex], htobe32(consumed_));
    }
    return polled;
  }

  std::optional<bool> has_completed(std::uint64_t position) const override {
    return is_written(state_of(cqe_at(cqes_ + (position & (cq_.cqe_cnt - 1)) * cq_.cqe_size)) ^ owner_for(position));
  }

  int post(const ReceiveBuffers& buffers, std::uint64_t position, std::uint64_t count, bool changed) override {
    // A queue that is shallower than the ring meets other WQEs on each lap.
    if (changed || buffers.depth() != qp_.rq.wqe_cnt) write_wqes(buffers, position, count);
    barrier_before_doorbell();
    write_to_card(&qp_.dbrec[MLX5_RCV_DBR], htobe32((position + count) & kReceiveIndexMask));
    return 0;
  }

  int arm(std::uint32_t events_taken) override {
    const std::uint32_t command = (events_taken & 3) << 28 | MLX5_CQ_DB_REQ_NOT | consumed_;
    write_to_card(&cq_.dbrec[kArmCommand], htobe32(command));
    barrier_around_register();
    write_to_card(static_cast<std::uint64_t*>(cq_.cq_uar) + MLX5_CQ_DOORBELL / sizeof(std::uint64_t),
                  std::uint64_t{htobe64(std::uint64_t{command} << 32 | cq_.cqn)});
    barrier_around_register();
    return 0;
  }

 private:
  static const mlx5_cqe64& cqe_at(const std::uint8_t* place) { return *reinterpret_cast<const mlx5_cqe64*>(place); }
  // The opcode, the format and the owner bit.
  static std::uint8_t state_of(const mlx5_cqe64& cqe) {
    return *static_cast<const volatile std::uint8_t*>(&cqe.op_own) & ~kSolicitedBit;
  }

  std::uint8_t owner_for(std::uint64_t position) const {
    return (position & cq_.cqe_cnt) != 0 ? MLX5_CQE_OWNER_MASK : 0;
  }
  // Of a state whose owner bit is 0 if it is of this lap.
  static bool is_written(std::uint8_t state) {
    return (state & MLX5_CQE_OWNER_MASK) == 0 && state >> 4 != MLX5_CQE_INVALID;
  }

  void write_wqes(const ReceiveBuffers& buffers, std::uint64_t position, std::uint64_t count) const {
    const int segments = buffers.segment_count();
    for (std::size_t index = position % buffers.depth(); count > 0; --count, ++position) {
      auto* wqe = static_cast<mlx5_wqe_data_seg*>(qp_.rq.buf) + (position & (qp_.rq.wqe_cnt - 1)) * segments;
      const std::array<ibv_sge, 2> list = buffers.segments(index);
      for (int i = 0; i < segments; ++i) mlx5dv_set_data_seg(&wqe[i], list[i].length, list[i].lkey, list[i].addr);
      if (++index == buffers.depth()) index = 0;
    }
  }

  mlx5dv_qp qp_;
  mlx5dv_cq cq_;
  const std::uint8_t* cqes_;
  std::uint64_t stamp_mask_;
  std::uint32_t consumed_ = 0;
};

}  // namespace

std::unique_ptr<RingAccess> make_direct_access(ibv_qp* qp, ibv_cq_ex* cq, const QueuePlan& plan) {
  mlx5dv_qp own_qp{};
  mlx5dv_cq own_cq{};
  mlx5dv_obj objects{.qp = {qp, &own_qp}, .cq = {ibv_cq_ex_to_cq(cq), &own_cq}};
  if (!mlx5dv_is_supported(qp->context->device) || mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP) != 0) return nullptr;
  // MLX5_QP_SIGNATURE=1 puts a checksum in each WQE, which differs on each lap.
  if (own_qp.rq.stride != plan.segments() * sizeof(mlx5_wqe_data_seg)) return nullptr;
  if (mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ) != 0) return nullptr;
  return std::make_unique<DirectAccess>(own_qp, own_cq, plan);
}

}  // namespace rocesniff::capture::verbs
