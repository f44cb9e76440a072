#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "rocesniff/capture/verbs/receive_buffers.h"
#include "rocesniff/wire/bytes.h"

namespace rocesniff::capture::verbs {

// A way to work a QP's receive queue and its CQ. Receives complete in order, so a request is known by its position:
// how many were posted before it. Used by the capture thread.
class RingAccess {
 public:
  struct Polled {
    std::size_t count = 0;
    std::uint64_t copied_bytes = 0;
    std::uint64_t wire_bytes = 0;
    bool empty = false;                      // The CQ was seen empty.
    ibv_wc_status failure = IBV_WC_SUCCESS;  // Of one more completion, which was taken after the frames.
    int error = 0;                           // The CQ could not be read.
    wire::Bytes upcoming{};                  // See Poll.

    std::size_t taken() const { return count + (failure != IBV_WC_SUCCESS ? 1 : 0); }
  };

  virtual ~RingAccess() = default;

  // Takes a completion for each of `frames` at most, which is not empty and does not pass the end of `buffers`. Each
  // frame's `time` is the card's raw stamp.
  virtual Polled poll(const ReceiveBuffers& buffers, std::uint64_t position, std::span<wire::Frame> frames) = 0;
  // Looks ahead, at a request that is posted and not yet polled. Verbs cannot.
  virtual std::optional<bool> has_completed(std::uint64_t /*position*/) const { return std::nullopt; }
  // Unless `changed`, each of these requests has the buffer that it had the last time. Returns the errno, as does
  // arm().
  virtual int post(const ReceiveBuffers& buffers, std::uint64_t position, std::uint64_t count, bool changed) = 0;
  virtual int arm(std::uint32_t events_taken) = 0;
};

// Through libibverbs, on any card.
std::unique_ptr<RingAccess> make_verbs_access(ibv_qp* qp, ibv_cq_ex* cq, const QueuePlan& plan);
// On mlx5's rings themselves, for a QP in RTR whose requests are all posted. From then on verbs must neither post nor
// arm. Null if this is another card, or its rings have a layout that we do not know.
std::unique_ptr<RingAccess> make_direct_access(ibv_qp* qp, ibv_cq_ex* cq, const QueuePlan& plan);
// Works through `direct`, and has `verbs` read the same completions. If the two differ, the error is EBADMSG.
std::unique_ptr<RingAccess> make_compared_access(std::unique_ptr<RingAccess> direct, std::unique_ptr<RingAccess> verbs);

}  // namespace rocesniff::capture::verbs
