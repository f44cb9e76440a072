#include "rocesniff/capture/verbs/receive_ring.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace rocesniff::capture::verbs {
namespace {

constexpr std::size_t kWholeSampleEvery = 64;
// So many length errors on slices, with no frame ever cut, mean that the card ignores the null MR.
constexpr std::uint32_t kMostRefusedSlices = 16;
constexpr std::size_t kMostDoubtfulPosts = 64;

}  // namespace

ReceiveRing::ReceiveRing(const QueuePlan& plan, std::uint8_t* pool, Keys keys, ibv_qp* qp, ibv_cq_ex* cq)
    : plan_(plan),
      buffers_{Buffers{pool + plan.slices_offset(), QueuePlan::in_cache_lines(plan.slice), plan.slice},
               Buffers{pool, QueuePlan::in_cache_lines(plan.slot), plan.slot}},
      qp_(qp),
      cq_(cq),
      requests_(plan.depth),
      whole_(plan.depth) {
  doubtful_.reserve(kMostDoubtfulPosts);
  for (std::size_t index = 0; index < requests_.size(); ++index) {
    Request& request = requests_[index];
    Request& next = index + 1 < requests_.size() ? requests_[index + 1] : requests_.front();
    request.work = {.wr_id = index, .next = &next.work, .sg_list = request.scatter, .num_sge = plan.slice != 0 ? 2 : 1};
    request.scatter[0].lkey = keys.pool;
    request.scatter[1] = {.addr = 0, .length = kLongestFrame, .lkey = keys.null};
    aim(index, plan.slot != 0);
  }
}

void ReceiveRing::aim(std::size_t index, bool whole) {
  const Buffers& buffers = buffers_[whole];
  ibv_sge& buffer = requests_[index].scatter[0];
  buffer.addr = reinterpret_cast<std::uintptr_t>(buffers.first + index * buffers.stride);
  buffer.length = buffers.length;
  whole_[index] = whole;
}

void ReceiveRing::refill(bool whole) {
  const std::uint64_t count = refillable();
  if (count == 0 || fault_ || doubtful_.size() == kMostDoubtfulPosts) return;
  const std::size_t first = posted_ % plan_.depth;
  if (plan_.slot != 0 && plan_.slice != 0) {
    std::size_t index = first;
    for (std::uint64_t left = count; left > 0; --left) {
      const bool wanted = whole || index % kWholeSampleEvery == 0;
      if (wanted != (whole_[index] != 0)) aim(index, wanted);
      if (++index == plan_.depth) index = 0;
    }
  }
  ibv_recv_wr& last = requests_[(first + count - 1) % plan_.depth].work;
  ibv_recv_wr* const rest = std::exchange(last.next, nullptr);
  ibv_recv_wr* refused = nullptr;
  const int error = ibv_post_recv(qp_, &requests_[first].work, &refused);
  last.next = rest;
  if (error != 0) fault_ = {.kind = QueueFault::Kind::kPost, .error = error};
  if (posted_ != 0) doubtful_.push_back(posted_);
  posted_ += count;
}

ReceiveRing::Harvest ReceiveRing::harvest(std::span<wire::Frame> frames) {
  Harvest harvest;
  // It goes round again only if every completion was a lost frame.
  while (harvest.count == 0 && !harvest.caught_up && !frames.empty()) {
    if (!doubtful_.empty() && doubtful_.front() == completed_) {
      doubtful_.erase(doubtful_.begin());
      blind_ = true;
    }
    const std::uint64_t most = doubtful_.empty() ? frames.size() : std::min(frames.size(), doubtful_[0] - completed_);
    if (plan_.timestamps) {
      read_completions<true>(frames, most, harvest);
    } else {
      read_completions<false>(frames, most, harvest);
    }
  }
  if (harvest.caught_up) doubtful_.clear();  // All of them lie beyond where the card has got to.
  if (harvest.count > 0) {
    harvest.blind_before = std::exchange(blind_, false);
    harvest.token = last_token_ = completed_;
  } else {
    harvest.blind_before = starved();
    if (released_ >= last_token_) released_ = completed_;  // No token will give the lost frames' requests back.
  }
  return harvest;
}

template <bool kStamped>
void ReceiveRing::read_completions(std::span<wire::Frame> frames, std::uint64_t most, Harvest& harvest) {
  ibv_cq_ex* const cq = cq_;
  const std::uint8_t* const whole = whole_.data();
  const std::uint64_t depth = plan_.depth;
  const std::uint64_t stop = completed_ + most;
  std::uint64_t completed = completed_;
  wire::Frame* frame = frames.data();
  std::uint64_t copied = 0;
  std::uint32_t cut = 0;

  ibv_poll_cq_attr attributes{};
  int result = ibv_start_poll(cq, &attributes);
  if (result == 0) {
    do {
      ++completed;
      if (cq->status == IBV_WC_SUCCESS && cq->wr_id < depth) [[likely]] {
        const Buffers& buffers = buffers_[whole[cq->wr_id]];
        const std::uint8_t* data = buffers.first + cq->wr_id * buffers.stride;
        const std::uint32_t length = ibv_wc_read_byte_len(cq);
        const std::uint32_t captured = std::min(length, buffers.length);
        const auto stamp = static_cast<Nanos>(kStamped ? ibv_wc_read_completion_ts(cq) : 0);
        *frame++ = {data, stamp, captured, length};
        copied += captured;
        cut |= length - captured;
      } else {
        completed_ = completed;
        slicing_works_ |= cut != 0;
        note_failure(cq->status, cq->wr_id);
      }
    } while (completed < stop && (result = ibv_next_poll(cq)) == 0);
    ibv_end_poll(cq);
  }
  if (result != 0 && result != ENOENT && !fault_) fault_ = {.kind = QueueFault::Kind::kPoll, .error = result};
  completed_ = completed;
  slicing_works_ |= cut != 0;
  harvest.count = frame - frames.data();
  harvest.copied_bytes = copied;
  harvest.caught_up = result != 0 || (fault_ && harvest.count == 0);
}

void ReceiveRing::note_failure(ibv_wc_status status, std::uint64_t index) {
  using Kind = QueueFault::Kind;
  if (fault_) return;
  const auto stop = [this, status](Kind kind) { fault_ = {kind, static_cast<std::uint16_t>(status)}; };
  const bool slicing = plan_.slice != 0;
  if (status == IBV_WC_LOC_LEN_ERR) {
    ++oversized_;
    last_oversized_ = completed_;
    const bool was_slice = index < plan_.depth && whole_[index] == 0;
    if (was_slice && !slicing_works_ && ++refused_slices_ == kMostRefusedSlices) stop(Kind::kSlicing);
  } else if (status != IBV_WC_WR_FLUSH_ERR) {
    stop(slicing ? Kind::kSlicing : Kind::kCompletion);
  } else if (last_oversized_ == completed_ - 1) {
    stop(refused_slices_ > 0 && !slicing_works_ ? Kind::kSlicing : Kind::kLongFrame);
  } else {
    stop(Kind::kCompletion);
  }
}

}  // namespace rocesniff::capture::verbs
