#include "rocesniff/capture/verbs/receive_ring.h"

#include <algorithm>
#include <utility>

namespace rocesniff::capture::verbs {
namespace {

constexpr std::size_t kSampleEvery = 64;
// A prime, so that it does not fall in step with the senders' turns.
constexpr std::size_t kThinSampleEvery = 1021;
// So many length errors on slices, with no frame ever cut, mean that the card ignores the null MR.
constexpr std::uint32_t kMostRefusedSlices = 16;
constexpr std::size_t kMostDoubtfulPosts = 64;
// A card may have taken so many requests whose completions are not yet to be seen.
constexpr std::uint64_t kCompletionsUnderWay = 256;

}  // namespace

ReceiveRing::ReceiveRing(const QueuePlan& plan, std::uint8_t* pool, ReceiveBuffers::Keys keys,
                         std::unique_ptr<RingAccess> access)
    : plan_(plan), buffers_(plan, pool, keys), access_(std::move(access)) {
  doubtful_.reserve(kMostDoubtfulPosts);
}

void ReceiveRing::refill(Whole whole) {
  const std::uint64_t count = refillable();
  if (count == 0 || fault_ || doubtful_.size() == kMostDoubtfulPosts) return;
  const bool both_kinds = plan_.slot != 0 && plan_.slice != 0;
  if (both_kinds && whole != std::exchange(whole_, whole)) whole_since_ = posted_;
  // After one lap, every request has the kind that it needs.
  const bool changed = posted_ - whole_since_ < plan_.depth;
  for (std::size_t index = posted_ % plan_.depth, left = changed && both_kinds ? count : 0; left > 0; --left) {
    buffers_.set_whole(index, whole == Whole::kAll || (whole == Whole::kSample && index % kSampleEvery == 0) ||
                                  (whole == Whole::kThinSample && index % kThinSampleEvery == 0));
    if (++index == plan_.depth) index = 0;
  }
  if (const int error = access_->post(buffers_, posted_, count, changed))
    fault_ = {.kind = QueueFault::Kind::kPost, .error = error};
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
    std::uint64_t most = std::min<std::uint64_t>(frames.size(), plan_.depth - completed_ % plan_.depth);
    if (!doubtful_.empty()) most = std::min(most, doubtful_[0] - completed_);
    read_completions(frames.first(most), harvest);
  }
  if (harvest.caught_up) doubtful_.clear();  // All of them lie beyond where the card has got to.
  if (harvest.count > 0) {
    if (!harvest.caught_up && completed_ >= next_look_) harvest.half_full = look_ahead();
    harvest.blind_before = std::exchange(blind_, false);
    harvest.token = last_token_ = completed_;
  } else {
    harvest.blind_before = starved();
    if (released_ >= last_token_) released_ = completed_;  // No token will give the lost frames' requests back.
  }
  return harvest;
}

// Returns whether the queue is half full. It costs a cache miss or two, so it is done only now and then.
bool ReceiveRing::look_ahead() {
  next_look_ = completed_ + plan_.depth / 16;
  if (!doubtful_.empty() && doubtful_.back() > completed_ + kCompletionsUnderWay &&
      access_->has_completed(doubtful_.back() - kCompletionsUnderWay) == false) {
    doubtful_.pop_back();
  }
  const std::uint64_t halfway = completed_ + plan_.depth / 2;
  return halfway < posted_ && access_->has_completed(halfway) == true;
}

void ReceiveRing::read_completions(std::span<wire::Frame> frames, Harvest& harvest) {
  const RingAccess::Polled polled = access_->poll(buffers_, completed_, frames);
  completed_ += polled.taken();
  slicing_works_ |= polled.copied_bytes < polled.wire_bytes;
  if (polled.failure != IBV_WC_SUCCESS) note_failure(polled.failure);
  if (polled.error != 0 && !fault_) fault_ = {.kind = QueueFault::Kind::kPoll, .error = polled.error};
  harvest.count = polled.count;
  harvest.copied_bytes = polled.copied_bytes;
  harvest.wire_bytes = polled.wire_bytes;
  harvest.upcoming = polled.upcoming;
  harvest.completions += polled.taken();
  harvest.caught_up = polled.empty || polled.error != 0 || (fault_ && polled.count == 0);
}

void ReceiveRing::note_failure(ibv_wc_status status) {
  using Kind = QueueFault::Kind;
  if (fault_) return;
  const auto stop = [this, status](Kind kind) { fault_ = {kind, static_cast<std::uint16_t>(status)}; };
  const bool slicing = plan_.slice != 0;
  if (status == IBV_WC_LOC_LEN_ERR) {
    ++oversized_;
    last_oversized_ = completed_;
    const bool was_slice = !buffers_.whole((completed_ - 1) % plan_.depth);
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
