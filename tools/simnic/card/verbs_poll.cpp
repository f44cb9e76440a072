// Polling, plain and extended. Both draw on the same queue, which is refilled whenever it runs empty.
#include <algorithm>

#include "card/entry.h"

namespace rocesniff::simnic {
namespace {

Cq& own(ibv_cq_ex* handle) { return *static_cast<Cq*>(handle); }

Lock lock_for_poll(Device& device) {
  Lock lock = device.lock();
  while (device.polls_are_stuck) {
    lock.unlock();
    ::usleep(10'000);
    lock.lock();
  }
  return lock;
}

// The device is locked.
void refill(Cq& cq) {
  for (Port* port : cq.ports) port->advance();
  if (cq.held() == 0) cq.device->note_if_drained();
}

void enter_poll(Cq& cq) {
  const pthread_t self = ::pthread_self();
  if (cq.poller.load(std::memory_order_relaxed) == self)
    abort_on_misuse("a poll is started before ibv_end_poll ended the last");
  if (!cq.single_threaded) cq.poll_mutex.lock();
  if (cq.poller.exchange(self, std::memory_order_relaxed) != pthread_t{})
    abort_on_misuse("two threads poll a single-threaded CQ at once");
}

void leave_poll(Cq& cq) {
  cq.current = nullptr;
  cq.cursor = cq.visible_end = 0;
  cq.poller.store({}, std::memory_order_relaxed);
  if (!cq.single_threaded) cq.poll_mutex.unlock();
}

void require_own_poll(const Cq& cq) {
  if (cq.poller.load(std::memory_order_relaxed) != ::pthread_self())
    abort_on_misuse("ibv_next_poll or ibv_end_poll is called without a successful ibv_start_poll in this thread");
}

int show_next(Cq& cq) {
  const Completion& completion = cq.at(cq.cursor++);
  cq.current = &completion;
  cq.wr_id = completion.wr_id;
  cq.status = completion.status;
  return 0;
}

int start_poll(ibv_cq_ex* handle, ibv_poll_cq_attr* attributes) {
  if (attributes->comp_mask != 0) return EINVAL;
  Cq& cq = own(handle);
  enter_poll(cq);
  {
    const Lock lock = lock_for_poll(*cq.device);
    if (cq.held() == 0) refill(cq);
    cq.cursor = cq.head;
    cq.visible_end = cq.tail;
  }
  if (cq.cursor != cq.visible_end) return show_next(cq);
  leave_poll(cq);
  return ENOENT;
}

[[gnu::noinline]] int look_for_more(Cq& cq) {
  require_own_poll(cq);
  const Lock lock = cq.device->lock();
  if (cq.tail == cq.cursor) refill(cq);
  cq.visible_end = cq.tail;
  if (cq.cursor != cq.visible_end) return show_next(cq);
  cq.current = nullptr;
  return ENOENT;
}

int next_poll(ibv_cq_ex* handle) {
  Cq& cq = own(handle);
  return cq.cursor != cq.visible_end ? show_next(cq) : look_for_more(cq);
}

void end_poll(ibv_cq_ex* handle) {
  Cq& cq = own(handle);
  require_own_poll(cq);
  {
    const Lock lock = cq.device->lock();
    cq.hand_back(cq.cursor);
  }
  leave_poll(cq);
}

const Completion& current(ibv_cq_ex* handle) {
  const Completion* completion = own(handle).current;
  if (completion == nullptr) abort_on_misuse("a completion is read although the last poll call gave none");
  return *completion;
}

std::uint64_t read_wallclock(ibv_cq_ex* handle) {
  Device& device = *own(handle).device;
  const Lock lock = device.lock();
  mlx5dv_clock_info page = device.clock.page_at(steady_now());
  return mlx5dv_ts_to_ns(&page, current(handle).stamp);
}

template <typename T>
T read_zero(ibv_cq_ex* handle) {
  current(handle);
  return T{};
}

}  // namespace

void install_poll_operations(Cq& cq, std::uint64_t wanted_fields) {
  const auto wants = [wanted_fields](std::uint64_t field) { return (wanted_fields & field) != 0; };
  cq.start_poll = start_poll;
  cq.next_poll = next_poll;
  cq.end_poll = end_poll;
  cq.read_opcode = [](ibv_cq_ex* /*handle*/) { return IBV_WC_RECV; };
  cq.read_vendor_err = read_zero<std::uint32_t>;
  cq.read_wc_flags = read_zero<unsigned>;
  if (wants(IBV_WC_EX_WITH_BYTE_LEN)) cq.read_byte_len = [](ibv_cq_ex* handle) { return current(handle).length; };
  if (wants(IBV_WC_EX_WITH_QP_NUM))
    cq.read_qp_num = [](ibv_cq_ex* handle) -> std::uint32_t { return current(handle).qp_number; };
  if (wants(IBV_WC_EX_WITH_IMM)) cq.read_imm_data = read_zero<__be32>;
  if (wants(IBV_WC_EX_WITH_SRC_QP)) cq.read_src_qp = read_zero<std::uint32_t>;
  if (wants(IBV_WC_EX_WITH_SLID)) cq.read_slid = read_zero<std::uint32_t>;
  if (wants(IBV_WC_EX_WITH_SL)) cq.read_sl = read_zero<std::uint8_t>;
  if (wants(IBV_WC_EX_WITH_DLID_PATH_BITS)) cq.read_dlid_path_bits = read_zero<std::uint8_t>;
  if (wants(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP))
    cq.read_completion_ts = [](ibv_cq_ex* handle) { return current(handle).stamp; };
  if (wants(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)) cq.read_completion_wallclock_ns = read_wallclock;
}

int poll_plain(ibv_cq* handle, int most, ibv_wc* completions) {
  Cq& cq = Cq::of(handle);
  // On a CQ that locks, the device's mutex is all that a plain poll needs.
  const bool claims = cq.single_threaded || cq.poller.load(std::memory_order_relaxed) != pthread_t{};
  if (claims) enter_poll(cq);
  Lock lock = lock_for_poll(*cq.device);
  int count = 0;
  while (count < most) {
    if (cq.held() == 0) refill(cq);
    if (cq.held() == 0) break;
    const std::uint64_t end = std::min(cq.tail, cq.head + static_cast<std::uint64_t>(most - count));
    for (std::uint64_t index = cq.head; index < end; ++index) {
      const Completion& completion = cq.at(index);
      completions[count++] = {.wr_id = completion.wr_id,
                              .status = completion.status,
                              .opcode = IBV_WC_RECV,
                              .byte_len = completion.length,
                              .qp_num = completion.qp_number};
    }
    cq.hand_back(end);
  }
  lock.unlock();
  if (claims) leave_poll(cq);
  return count;
}

}  // namespace rocesniff::simnic
