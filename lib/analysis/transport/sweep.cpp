#include "rocesniff/analysis/transport/sweep.h"

namespace rocesniff::analysis {
namespace {

// Well within what the flight recorder's journal holds.
constexpr double kPacketsInARound = 384 * 1024;
constexpr Nanos kRoundTime = 250 * kMillisecond;
// Longer than answers take, and shorter than retry timers usually are.
constexpr Nanos kQuietAfter = 2 * kMillisecond;
constexpr Nanos kStorageQuietAfter = 20 * kMillisecond;  // Longer than a disk usually takes.
constexpr std::size_t kMostQuiet = 16'384;
constexpr Nanos kForgetClosedAfter = 5 * kMinute;
constexpr Nanos kForgetOpenAfter = 6 * kHour;

}  // namespace

void Sweep::after_packets(std::size_t packets) { advance(static_cast<double>(packets) / kPacketsInARound); }

void Sweep::after_time() {
  const Nanos passed = elapsed(std::exchange(time_, port_.timeline.now), port_.timeline.now);
  advance(std::min(static_cast<double>(passed) / kRoundTime, 1.0));
}

void Sweep::advance(double share_of_a_round) {
  const Slot end = port_.flows.end();
  for (owed_ += share_of_a_round * end; owed_ >= 1; --owed_) {
    hand_ = hand_ + 1 < end ? hand_ + 1 : 0;
    __builtin_prefetch(&port_.flows.flow(std::min(hand_ + 16, end - 1)).last_time);
    visit(hand_);
  }
}

void Sweep::visit(Slot slot) {
  Flow& flow = port_.flows.flow(slot);
  const FlowColdState& cold = port_.flows.cold(slot);
  const Nanos now = port_.timeline.now;
  if (host_visits_ > 0) {
    --host_visits_;
    if (flow.in_use()) pairing_.pair_by_host(slot);
  }
  const Nanos idle = now - flow.last_time;
  if (flow.needs_review && now >= flow.review_at && idle >= kQuietAfter) lifecycle_.review(slot);

  if ((flow.awaits_answer || flow.timing) && !flow.told_quiet && now - flow.request_time >= kQuietAfter &&
      !flow.outstanding().empty() && quiet_.size() < quiet_.capacity()) {
    flow.told_quiet = true;
    if (cold.transport != wire::Transport::kUc)
      quiet_.push_back({FlowView(port_.flows, slot).connection(), flow.request_time});
  }

  if (!flow.told_quiet && idle >= kStorageQuietAfter && quiet_.size() < quiet_.capacity() &&
      flow.connection_slot == slot && port_.storage.waits(slot)) {
    flow.told_quiet = true;
    quiet_.push_back({FlowView(port_.flows, slot).connection(), flow.last_time});
  }

  if (idle < kForgetClosedAfter || !flow.in_use()) return;
  const Nanos limit = cold.state == ConnectionState::kOpen ? kForgetOpenAfter : kForgetClosedAfter;
  if (idle >= limit && (!flow.paired() || now - port_.flows.flow(flow.peer).last_time >= limit)) lifecycle_.end(slot);
}

void Sweep::take_quiet(std::vector<QuietConnection>& out) {
  quiet_.reserve(kMostQuiet);
  out.insert(out.end(), quiet_.begin(), quiet_.end());
  quiet_.clear();
}

}  // namespace rocesniff::analysis
