// How a card writes CQEs, and when it wakes the channel.
#include <endian.h>
#include <infiniband/mlx4dv.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <utility>

#include "card/dma.h"
#include "card/objects.h"
#include "card/port.h"

namespace rocesniff::simnic {
namespace {

constexpr std::uint32_t kConsumerIndexMask = 0xffffff;

// The two cards number them alike.
std::uint8_t syndrome_of(ibv_wc_status status) {
  if (status == IBV_WC_LOC_LEN_ERR) return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
  return status == IBV_WC_LOC_PROT_ERR ? MLX5_CQE_SYNDROME_LOCAL_PROT_ERR : MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
}

// Big-endian.
struct QpNames {
  std::uint32_t number;
  std::uint32_t user_index;
};

// Each of these two fills the CQE that ends at `end`, but for its last byte, which it returns.
inline std::uint8_t fill_mlx5_cqe(std::uint8_t* end, QpNames qp, std::uint16_t wqe, const Completion& done, bool lap) {
  auto* cqe = reinterpret_cast<mlx5_cqe64*>(end) - 1;
  cqe->srqn_uidx = qp.user_index;
  cqe->byte_cnt = htobe32(done.length);
  cqe->timestamp = htobe64(done.stamp);
  cqe->sop_drop_qpn = qp.number;
  cqe->wqe_counter = htobe16(wqe);
  if (done.status == IBV_WC_SUCCESS) return MLX5_CQE_RESP_SEND << 4 | lap;
  reinterpret_cast<mlx5_err_cqe*>(cqe)->syndrome = syndrome_of(done.status);
  return MLX5_CQE_RESP_ERR << 4 | lap;
}

inline std::uint8_t fill_mlx4_cqe(std::uint8_t* end, QpNames qp, std::uint16_t wqe, const Completion& done, bool lap) {
  auto* cqe = reinterpret_cast<mlx4_cqe*>(end) - 1;
  const std::uint8_t owner = lap ? MLX4_CQE_OWNER_MASK : 0;
  cqe->vlan_my_qpn = qp.number;
  cqe->ts_47_16 = htobe32(static_cast<std::uint32_t>(done.stamp >> 16));
  cqe->ts_15_8 = static_cast<std::uint8_t>(done.stamp >> 8);
  cqe->ts_7_0 = static_cast<std::uint8_t>(done.stamp);
  cqe->byte_cnt = htobe32(done.length);
  cqe->wqe_index = htobe16(wqe);
  if (done.status == IBV_WC_SUCCESS) return MLX4_RECV_OPCODE_SEND | owner;
  reinterpret_cast<mlx4_err_cqe*>(cqe)->syndrome = syndrome_of(done.status);
  return MLX4_CQE_OPCODE_ERROR | owner;
}

}  // namespace

void Cq::take_over() {
  if (driver == Driver::kMlx4) {
    for (std::uint32_t index = 0; index < entries; ++index) entry(index)[entry_size - 1] = MLX4_CQE_OWNER_MASK;
  }
  // mlx5's first arm record is all zeros, and must differ from none.
  doorbell[1] = ~0U;
}

void Cq::write(Qp& qp, std::uint64_t first_receive, std::span<const Completion> completions) {
  if (completions.empty()) return;
  const QpNames names{htobe32(qp.number), htobe32(qp.user_index)};
  const std::uint64_t first = std::exchange(produced, produced + completions.size());
  const auto fill = [&, count = entries](std::size_t i, std::uint8_t* end, auto fill_cqe) {
    return fill_cqe(end, names, static_cast<std::uint16_t>(first_receive + i), completions[i],
                    ((first + i) & count) != 0);
  };
  // The first one's owner goes last. The program reads in order, so it sees none before all are whole.
  std::uint8_t* const first_end = entry(first) + entry_size;
  const std::uint8_t owner =
      driver == Driver::kMlx5 ? fill(0, first_end, fill_mlx5_cqe) : fill(0, first_end, fill_mlx4_cqe);
  if (driver == Driver::kMlx5) {
    dma::Line* const staged = staged_.data();
    for (std::size_t i = 1; i < completions.size(); ++i)
      staged[i].bytes[dma::kLine - 1] = fill(i, staged[i].bytes + dma::kLine, fill_mlx5_cqe);
    for (std::size_t i = 1; i < completions.size(); ++i)
      dma::write_line(entry(first + i) + entry_size - dma::kLine, staged[i].bytes);
  } else {
    for (std::size_t i = 1; i < completions.size(); ++i) {
      std::uint8_t* const end = entry(first + i) + entry_size;
      end[-1] = fill(i, end, fill_mlx4_cqe);
    }
  }
  dma::fence();
  if (first == withheld_) {
    withheld_owner_ = owner;
  } else {
    __atomic_store_n(first_end - 1, owner, __ATOMIC_RELEASE);
  }
  if (unpolled_.empty() || unpolled_.back().qp != &qp) unpolled_.push_back({&qp, 0});
  unpolled_.back().count += completions.size();
}

void Cq::push(Qp& qp, std::uint64_t receive, const Completion& completion) {
  if (room() == 0) read_consumer_index();
  if (room() == 0 && !ignores_overrun) overrun();
  if (dead) return;
  write(qp, receive, {&completion, 1});
}

void Cq::hold() { withheld_ = std::min(withheld_, produced); }

void Cq::publish() {
  const std::uint64_t index = std::exchange(withheld_, traffic::kUnlimited);
  if (index < produced) __atomic_store_n(entry(index) + entry_size - 1, withheld_owner_, __ATOMIC_RELEASE);
}

void Cq::overrun() {
  if (!std::exchange(dead, true))
    async_events += context->raise(IBV_EVENT_CQ_ERR, reinterpret_cast<std::uintptr_t>(user_object));
}

void Cq::read_consumer_index() {
  std::uint64_t count = (be32toh(__atomic_load_n(doorbell, __ATOMIC_ACQUIRE)) - consumed) & kConsumerIndexMask;
  if (count > held()) abort_on_misuse("a CQ's consumer index passes the completions that the card has written");
  consumed += count;
  while (count > 0) {
    Run& run = unpolled_.front();
    const std::uint64_t part = std::min(count, run.count);
    if (run.qp != nullptr) run.qp->retire(part);
    if (run.qp != nullptr && run.qp->port != nullptr) run.qp->port->count_polled(part);
    count -= part;
    if ((run.count -= part) == 0) unpolled_.pop_front();
  }
}

void Cq::read_arm_record() {
  const bool mlx4 = driver == Driver::kMlx4;
  const std::uint32_t record = be32toh(__atomic_load_n(doorbell + 1, __ATOMIC_ACQUIRE));
  // The sequence number rises with each event that is taken, so an arming before that is ignored.
  const std::uint32_t sequence = (wakeups + (mlx4 ? 1 : 0)) & 3;
  // No sniffed frame is a solicited one.
  const std::uint32_t any_completion = mlx4 ? MLX4_CQ_DB_REQ_NOT : MLX5_CQ_DB_REQ_NOT;
  if ((record & ~kConsumerIndexMask) != (sequence << 28 | any_completion)) return;
  armed = true;
  armed_at_ = record;
}

void Cq::notify(Nanos now) {
  const std::uint64_t fresh = armed && !dead ? (produced - armed_at_) & kConsumerIndexMask : 0;
  waiting_since_ = fresh == 0 ? traffic::kNever : std::min(waiting_since_, now);
  if (fresh > 0 && (fresh >= moderation.cq_count || now - waiting_since_ >= moderation.cq_period * kMicrosecond))
    fire();
}

void Cq::fire() {
  armed = false;
  waiting_since_ = traffic::kNever;
  const ib_uverbs_comp_event_desc event{reinterpret_cast<std::uintptr_t>(user_object)};
  if (channel != nullptr) wakeups += channel->send(&event);
}

void Cq::forget(const Qp& qp) {
  Run removed{nullptr, 0};
  for (const Run& run : unpolled_) removed.count += run.qp == &qp ? run.count : 0;
  std::erase_if(unpolled_, [&qp](const Run& run) { return run.qp == &qp; });
  unpolled_.push_front(removed);
}

}  // namespace rocesniff::simnic
