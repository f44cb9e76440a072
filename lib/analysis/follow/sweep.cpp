#include "rocesniff/analysis/follow/sweep.h"

#include "rocesniff/analysis/follow/describe.h"
#include "rocesniff/analysis/follow/lifecycle.h"
#include "rocesniff/analysis/follow/pairing.h"
#include "rocesniff/analysis/judge/review.h"

namespace rocesniff::analysis {
namespace {

// Well within what the flight recorder's journal holds.
constexpr double kPacketsInARound = 384 * 1024;
constexpr Nanos kRoundTime = 250 * kMillisecond;
// Longer than answers take, and shorter than retry timers usually are.
constexpr Nanos kQuietAfter = 2 * kMillisecond;
constexpr std::size_t kMostQuiet = 16'384;
constexpr Nanos kForgetClosedAfter = 5 * kMinute;
constexpr Nanos kForgetOpenAfter = 6 * kHour;

}  // namespace

void Sweep::after_packets(Context& context, std::size_t packets) {
  advance(context, static_cast<double>(packets) / kPacketsInARound);
}

void Sweep::after_time(Context& context) {
  const Nanos passed = elapsed(std::exchange(time_, context.now), context.now);
  advance(context, std::min(static_cast<double>(passed) / kRoundTime, 1.0));
}

void Sweep::advance(Context& context, double share_of_a_round) {
  const Slot end = context.flows.end();
  for (owed_ += share_of_a_round * end; owed_ >= 1; --owed_) {
    hand_ = hand_ + 1 < end ? hand_ + 1 : 0;
    __builtin_prefetch(&context.flow(std::min(hand_ + 16, end - 1)).last_time);
    visit(context, hand_);
  }
}

void Sweep::visit(Context& context, Slot slot) {
  Flow& flow = context.flow(slot);
  if (host_visits_ > 0) {
    --host_visits_;
    if (flow.in_use()) pair_by_host(context, slot);
  }
  if (flow.has(Flow::kUnreviewed) && context.now >= flow.review_at && context.now - flow.last_time >= kQuietAfter)
    judge(context, slot);
  if (collects_quiet_ && flow.has(Flow::kAwaiting | Flow::kProbing) && !flow.has(Flow::kToldQuiet) &&
      context.now - flow.request_time >= kQuietAfter && !flow.outstanding().empty() && quiet_.size() < kMostQuiet) {
    flow.set(Flow::kToldQuiet);
    if (context.detail(slot).transport != wire::Transport::kUc) {
      quiet_.push_back({reference_to(context, slot), flow.request_time + context.to_system});
    }
  }
  const Nanos idle = context.now - flow.last_time;
  if (idle < kForgetClosedAfter || !flow.in_use()) return;
  const Nanos limit = idle >= kForgetOpenAfter || context.detail(slot).state == ConnectionState::kOpen
                          ? kForgetOpenAfter
                          : kForgetClosedAfter;
  if (idle >= limit && (!flow.paired() || context.now - context.flow(flow.peer).last_time >= limit))
    end_connection(context, slot);
}

void Sweep::take_quiet(std::vector<QuietConnection>& out) {
  collects_quiet_ = true;
  out.insert(out.end(), quiet_.begin(), quiet_.end());
  quiet_.clear();
}

}  // namespace rocesniff::analysis
