#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "rocesniff/capture/verbs/queue_plan.h"
#include "rocesniff/wire/frame.h"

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
// the first request of a post; and not even there, if the CQ is later seen empty short of that request.
class ReceiveRing {
 public:
  struct Harvest {
    std::size_t count = 0;
    std::uint64_t token = 0;
    std::uint64_t copied_bytes = 0;
    bool blind_before = false;
    bool caught_up = false;  // The CQ was seen empty.
  };

  struct Keys {
    std::uint32_t pool = 0;
    std::uint32_t null = 0;
  };

  ReceiveRing(const QueuePlan& plan, std::uint8_t* pool, Keys keys, ibv_qp* qp, ibv_cq_ex* cq);

  // Each frame's `time` is the card's raw stamp, if the plan has timestamps.
  Harvest harvest(std::span<wire::Frame> frames);
  void release(std::uint64_t token) { released_ = token == last_token_ ? completed_ : token; }
  // Posts every released request as one chain. Unless `whole`, all but one in 64 are sliced.
  void refill(bool whole);

  std::uint64_t refillable() const { return released_ + plan_.depth - posted_; }
  bool starved() const { return posted_ == completed_; }
  std::uint64_t oversized() const { return oversized_; }
  QueueFault fault() const { return fault_; }

 private:
  struct alignas(64) Request {
    ibv_recv_wr work;
    ibv_sge scatter[2];
  };
  static_assert(sizeof(Request) == 64, "posting a request reads one cache line");

  // The slices or the whole slots.
  struct Buffers {
    std::uint8_t* first;
    std::uint32_t stride;
    std::uint32_t length;
  };

  template <bool kStamped>
  void read_completions(std::span<wire::Frame> frames, std::uint64_t most, Harvest& harvest);
  void note_failure(ibv_wc_status status, std::uint64_t index);
  void aim(std::size_t index, bool whole);

  QueuePlan plan_;
  std::array<Buffers, 2> buffers_;  // By whether they are whole.
  ibv_qp* qp_;
  ibv_cq_ex* cq_;
  std::vector<Request> requests_;
  std::vector<std::uint8_t> whole_;  // For each request. It stays in cache, which the requests do not.

  // Requests so far.
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t released_ = 0;
  std::uint64_t last_token_ = 0;
  std::vector<std::uint64_t> doubtful_;  // Requests before which the queue may have run empty, in order.
  bool blind_ = false;

  std::uint64_t oversized_ = 0;
  std::uint64_t last_oversized_ = ~std::uint64_t{0};  // completed_, just after it.
  std::uint32_t refused_slices_ = 0;
  bool slicing_works_ = false;  // A frame has been cut.
  QueueFault fault_;
};

}  // namespace rocesniff::capture::verbs
