#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "rocesniff/capture/verbs/ring_access.h"

namespace rocesniff::capture::verbs {

// What stopped a receive queue.
struct alignas(8) QueueFault {
  enum class Kind : std::uint16_t { kNone, kCompletion, kLongFrame, kSlicing, kPoll, kPost, kNotify };

  Kind kind = Kind::kNone;
  std::uint16_t status = 0;  // Of the completion.
  std::int32_t error = 0;    // Of the call.

  explicit operator bool() const { return kind != Kind::kNone; }
};

// The receive requests of one QP, which go round in order: posted, completed, released, posted again.
// Owned by the capture thread.
//
// It also knows where frames may be missing. The card drops only while it has no request, so a gap can lie only before
// the first request of a post; and not even there, if the card is later seen to be short of that request.
class ReceiveRing {
 public:
  struct Harvest {
    std::size_t count = 0;
    std::uint64_t token = 0;
    std::uint64_t copied_bytes = 0;
    std::uint64_t wire_bytes = 0;
    std::uint64_t completions = 0;
    bool blind_before = false;
    bool half_full = false;
    bool caught_up = false;  // The CQ was seen empty.
    wire::Bytes upcoming;    // See Poll.
  };

  // Which requests take a whole frame, in a queue that has both kinds of buffer.
  enum class Whole { kAll, kSample, kThinSample, kNone };

  ReceiveRing(const QueuePlan& plan, std::uint8_t* pool, ReceiveBuffers::Keys keys, std::unique_ptr<RingAccess> access);

  std::unique_ptr<RingAccess>& access() { return access_; }

  // Each frame's `time` is the card's raw stamp, if the plan has timestamps.
  Harvest harvest(std::span<wire::Frame> frames);
  void release(std::uint64_t token) { released_ = token == last_token_ ? completed_ : token; }
  // Posts every released request.
  void refill(Whole whole);

  std::uint64_t refillable() const { return released_ + plan_.depth - posted_; }
  bool starved() const { return posted_ == completed_; }
  std::uint64_t oversized() const { return oversized_; }
  QueueFault fault() const { return fault_; }

 private:
  bool look_ahead();
  void read_completions(std::span<wire::Frame> frames, Harvest& harvest);
  void note_failure(ibv_wc_status status);

  QueuePlan plan_;
  ReceiveBuffers buffers_;
  std::unique_ptr<RingAccess> access_;
  Whole whole_ = Whole::kAll;
  std::uint64_t whole_since_ = 0;  // The first request that was posted so.

  // Requests so far.
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t released_ = 0;
  std::uint64_t last_token_ = 0;
  std::uint64_t next_look_ = 0;
  std::vector<std::uint64_t> doubtful_;  // Requests before which the queue may have run empty, in order.
  bool blind_ = false;

  std::uint64_t oversized_ = 0;
  std::uint64_t last_oversized_ = ~std::uint64_t{0};  // completed_, just after it.
  std::uint32_t refused_slices_ = 0;
  bool slicing_works_ = false;  // A frame has been cut.
  QueueFault fault_;
};

}  // namespace rocesniff::capture::verbs
