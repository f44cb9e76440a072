#include "rocesniff/analysis/judge/gaps.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kGapAdvice =
    "Nothing on the network. For a whole capture, keep only headers, give the sniffer more CPU, or mirror less "
    "traffic.";

constexpr Cause kAcknowledgedGap{
    .kind = Kind::kCaptureGap,
    .severity = Severity::kInfo,
    .noun = "packet",
    .summary =
        "The capture missed {count} {flow}. The transfer went on without resending them, so the network delivered "
        "them.",
    .advice = kGapAdvice,
};

constexpr Cause kUnrepairedGap{
    .kind = Kind::kCaptureGap,
    .severity = Severity::kInfo,
    .noun = "packet",
    .summary = "The capture missed {count} {flow}. Nothing asked for them again, so nothing blames the network.",
    .advice = kGapAdvice,
};

constexpr Cause kUnreliableGap{
    .kind = Kind::kCaptureGap,
    .severity = Severity::kInfo,
    .noun = "packet",
    .summary =
        "The capture lacks {count} {flow}. UC has no ACKs, so it cannot tell whether they were delivered; if not, "
        "their messages are lost.",
    .advice =
        "If the capture dropped nothing, check the receiver's completions, or capture at both ends: rocesniff "
        "compare.",
};

constexpr Cause kReordering{
    .kind = Kind::kReordering,
    .severity = Severity::kInfo,
    .noun = "packet",
    .summary = "{count} {flow} arrived out of order; none was lost.",
    .advice =
        "Expected with adaptive routing or packet spraying. Otherwise look for a bond or ECMP group that does not "
        "keep a flow on one link.",
};

// Longer than any usual retry timer.
constexpr Nanos kHoleWait = 20 * kSecond;

// A few flows may be badly scrambled, but not all of a full table at once.
std::size_t most_holes(const Context& context) {
  return std::clamp<std::size_t>((1 << 19) / context.flows.size(), 2, 512);
}

void blame_capture(Context& context, Slot slot, const Hole& hole, const Cause* cause) {
  if (!hole.certain) return;
  Detail& detail = context.detail(slot);
  detail.counts.uncaptured += hole.psns.size();
  // What the sniffer knows that it dropped is no news: its drop counter and its coverage say so.
  if (hole.explained) return;
  context.report(slot, {.cause = cause,
                        .count = hole.psns.size(),
                        .since = detail.hole_time,
                        .until = context.flow(slot).last_time,
                        .frames = {frame_of(context, hole)}});
}

void open_hole(Context& context, Slot slot, Holes& holes, PsnRange psns, bool certain) {
  while (holes.size() >= most_holes(context)) give_up_on_hole(context, slot, holes);
  context.detail(slot).hole_time = context.now;
  const Nanos last_time = context.flow(slot).last_time;
  holes.add_newest({psns, static_cast<std::uint32_t>(context.frame()), context.blind_since(last_time), certain,
                    context.thinned || context.sight_regained > last_time});
  context.flow(slot).set(Flow::kUnreviewed);
}

bool is_recovering(const Detail& detail) {
  const Recovery* recovery = detail.recovery.get();
  return recovery != nullptr && (recovery->stall_psn != kNoPsn || recovery->retries.declared ||
                                 (recovery->retries && !recovery->retries.recovered()));
}

}  // namespace

std::uint64_t frame_of(const Context& context, const Hole& hole) {
  return context.frame() - (static_cast<std::uint32_t>(context.frame()) - hole.frame);
}

void open_request_hole(Context& context, Slot slot, PsnRange psns, bool certain) {
  open_hole(context, slot, context.detail(slot).request_holes, psns, certain);
  context.flow(slot).set(Flow::kWatched);
}

void open_response_hole(Context& context, Slot slot, PsnRange psns, bool certain) {
  Holes& holes = context.detail(slot).response_holes;
  while (!holes.empty() && std::abs(wire::psn_diff(psns.begin, holes.oldest().psns.end)) > kPsnWindow) {
    give_up_on_hole(context, slot, holes);
  }
  open_hole(context, slot, holes, psns, certain);
}

void close_acknowledged_holes(Context& context, Slot slot) {
  Holes& holes = context.detail(slot).request_holes;
  const std::uint32_t unacked = context.flow(slot).unacked_psn;
  while (!holes.empty() && wire::psn_before(holes.oldest().psns.begin, unacked)) {
    blame_capture(context, slot, holes.take_oldest(unacked), &kAcknowledgedGap);
  }
}

void give_up_on_hole(Context& context, Slot slot, Holes& holes) {
  const Detail& detail = context.detail(slot);
  const Hole hole = holes.take_oldest(holes.oldest().psns.end);
  const Flow& flow = context.flow(slot);
  // What a sender is still trying to repair is no fault of the capture.
  const bool requests = &holes == &detail.request_holes;
  if (requests ? is_recovering(detail) : flow.paired() && is_recovering(context.detail(flow.peer))) return;
  blame_capture(context, slot, hole, detail.transport == wire::Transport::kUc ? &kUnreliableGap : &kUnrepairedGap);
}

void judge_holes(Context& context, Slot slot, bool finally) {
  Detail& detail = context.detail(slot);
  close_acknowledged_holes(context, slot);
  if (detail.request_holes.empty() && detail.response_holes.empty()) return;
  const Nanos wait = detail.transport == wire::Transport::kUc ? kSecond : kHoleWait;
  if (!finally && elapsed(detail.hole_time, context.now) < wait) return context.flow(slot).set(Flow::kUnreviewed);
  for (Holes* holes : {&detail.request_holes, &detail.response_holes}) {
    while (!holes->empty()) give_up_on_hole(context, slot, *holes);
  }
}

void note_late_response(Context& context, Slot slot) {
  ++context.detail(slot).counts.reordered;
  context.report(slot, {.cause = &kReordering, .frames = {context.frame()}});
}

void judge_late_requests(Context& context, Slot slot) {
  Recovery& recovery = *context.detail(slot).recovery;
  if (recovery.late == 0) return;
  context.detail(slot).counts.reordered += recovery.late;
  context.report(
      slot,
      {.cause = &kReordering, .count = recovery.late, .until = recovery.late_time, .frames = {recovery.late_frame}});
  recovery.late = recovery.late_run = 0;
}

}  // namespace rocesniff::analysis
