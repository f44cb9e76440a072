#include <algorithm>
#include <cerrno>
#include <utility>

#include "rocesniff/capture/source.h"
#include "rocesniff/capture/verbs/ring_access.h"

namespace rocesniff::capture::verbs {
namespace {

// Each of the two keeps its own place in the CQ, and no entry is overwritten before its request is posted again.
class ComparedAccess final : public RingAccess {
 public:
  ComparedAccess(std::unique_ptr<RingAccess> direct, std::unique_ptr<RingAccess> verbs)
      : direct_(std::move(direct)), verbs_(std::move(verbs)) {}

  Polled poll(const ReceiveBuffers& buffers, std::uint64_t position, std::span<wire::Frame> frames) override {
    if (differed_) return {.error = EBADMSG};
    // Verbs go first, so that what the direct path overlooks is a difference too.
    const std::size_t most = std::min(frames.size(), expected_.size());
    const Polled reference = verbs_->poll(buffers, position, {expected_.data(), most});
    if (reference.taken() == 0) return reference;
    const Polled polled = direct_->poll(buffers, position, frames.first(reference.taken()));
    const auto same = [](const wire::Frame& a, const wire::Frame& b) {
      return a.time == b.time && a.wire_length == b.wire_length;
    };
    differed_ = polled.failure != reference.failure ||
                !std::ranges::equal(frames.first(polled.count), std::span(expected_.data(), reference.count), same);
    return differed_ ? Polled{.error = EBADMSG} : reference;
  }

  int post(const ReceiveBuffers& buffers, std::uint64_t position, std::uint64_t count, bool changed) override {
    return direct_->post(buffers, position, count, changed);
  }

  int arm(std::uint32_t events_taken) override { return direct_->arm(events_taken); }

 private:
  std::unique_ptr<RingAccess> direct_;
  std::unique_ptr<RingAccess> verbs_;
  std::array<wire::Frame, kBatchFrames> expected_;
  bool differed_ = false;
};

}  // namespace

std::unique_ptr<RingAccess> make_compared_access(std::unique_ptr<RingAccess> direct,
                                                 std::unique_ptr<RingAccess> verbs) {
  return std::make_unique<ComparedAccess>(std::move(direct), std::move(verbs));
}

}  // namespace rocesniff::capture::verbs
