#include "rocesniff/analysis/judge/review.h"

#include "rocesniff/analysis/judge/congestion.h"
#include "rocesniff/analysis/judge/gaps.h"
#include "rocesniff/analysis/judge/integrity.h"
#include "rocesniff/analysis/judge/marking.h"
#include "rocesniff/analysis/judge/timeouts.h"

namespace rocesniff::analysis {
namespace {

void judge_all(Context& context, Slot slot, bool finally) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  flow.clear(Flow::kUnreviewed);
  if (detail.recovery) {
    judge_late_requests(context, slot);
    judge_timeouts(context, slot, finally);
  }
  judge_holes(context, slot, finally);
  if (detail.bad_icrcs) judge_icrcs(context, slot);
  if (flow.has(Flow::kCongested)) judge_congestion(context, slot, finally);
  if (flow.packets > 0) judge_marking(context, slot);
}

}  // namespace

void judge(Context& context, Slot slot) { judge_all(context, slot, false); }

void judge_finally(Context& context, Slot slot) { judge_all(context, slot, true); }

void review(Context& context, Slot slot) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  judge(context, slot);
  detail.counts.messages += std::exchange(flow.messages, 0);
  if (elapsed(detail.newer_mark.time, context.now) >= kLongReview) {
    const RateMark mark{context.now, flow.bytes};
    // After an idle spell the old mark would water the rate down.
    detail.older_mark = elapsed(flow.last_time, context.now) >= kLongReview ? mark : detail.newer_mark;
    detail.newer_mark = mark;
  }
  flow.review_at = context.now + kLongReview;
  flow.set(Flow::kUnreviewed);
  if (detail.series == Detail::kNoSeries && flow.packets > 0)
    context.series.offer(slot, SeriesTable::Claim::kNone, context.now);
}

}  // namespace rocesniff::analysis
