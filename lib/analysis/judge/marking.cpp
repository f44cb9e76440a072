#include "rocesniff/analysis/judge/marking.h"

#include <bit>

#include "rocesniff/analysis/follow/messages.h"

namespace rocesniff::analysis {
namespace {

// The fault lasts as long as the flow does. It is counted once for each flow, and after that only kept alive.
void report_lasting(Context& context, Slot slot, Cause cause, std::uint64_t first, std::uint64_t second,
                    std::uint64_t frame) {
  const Detail& detail = context.detail(slot);
  const Kind kind = cause_info(cause).kind;
  const bool counted = (detail.reported >> index(kind) & 1) != 0 && context.book.is_open(kind, context.sent_by(slot));
  context.report(slot, {.cause = cause,
                        .count = counted ? 0U : 1U,
                        .since = counted ? std::nullopt : std::optional(detail.older_mark.time),
                        .until = context.flow(slot).last_time,
                        .frames = {frame},
                        .facts = {.first = first, .second = second}});
}

void judge_symmetry(Context& context, Slot slot, Marking marking) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  const Marking back{flow.paired() ? context.flow(flow.peer).marking : std::uint16_t{0}};
  // Either direction shows the mismatch; one of them reports it.
  if (flow.key.dst < flow.key.src) return;
  if (back.bits != 0) {
    if (back.dscp() != marking.dscp()) {
      report_lasting(context, slot, Cause::kDscpMismatch, marking.dscp(), back.dscp(), detail.bulk_frame);
    } else if (back.tagged() && marking.tagged() && back.priority() != marking.priority()) {
      report_lasting(context, slot, Cause::kPriorityMismatch, marking.priority(), back.priority(), detail.bulk_frame);
    }
  } else if (detail.back->bulk_dscps != 0 && (detail.back->bulk_dscps & detail.way->bulk_dscps) == 0) {
    // Some libraries use a QP for each direction.
    const auto other = static_cast<std::uint64_t>(std::countr_zero(detail.back->bulk_dscps));
    report_lasting(context, slot, Cause::kDscpMismatch, marking.dscp(), other, detail.bulk_frame);
  }
}

void judge_class(Context& context, Slot slot, Marking marking) {
  const Detail& detail = context.detail(slot);
  const std::uint64_t expected = context.settings.expected_dscps;
  if (expected == 0 || detail.encap != wire::Encap::kRoceV2) return;
  if ((expected >> marking.dscp() & 1) == 0) {
    const auto first_expected = static_cast<std::uint64_t>(std::countr_zero(expected));
    report_lasting(context, slot, Cause::kUnexpectedDscp, marking.dscp(), first_expected, detail.bulk_frame);
  } else if (!marking.ecn_capable()) {
    report_lasting(context, slot, Cause::kNotEcnCapable, 0, 0, detail.bulk_frame);
  }
}

}  // namespace

void count_towards_spread(Context& context, Slot slot) {
  Detail& detail = context.detail(slot);
  if (detail.encap != wire::Encap::kRoceV2 || detail.udp_port == 0) return;
  Way& way = *detail.way;
  if (way.sending_qps++ == 0) way.first_port = detail.udp_port;
  way.qps_on_first_port += detail.udp_port == way.first_port;
  detail.port_counted = true;
  if (detail.bulk_frame == 0) detail.bulk_frame = context.frame();
}

void judge_marking(Context& context, Slot slot) {
  const Detail& detail = context.detail(slot);
  const Way& way = *detail.way;
  const Marking marking{context.flow(slot).marking};
  if (marking.bits != 0 && detail.encap != wire::Encap::kInfiniBand) {
    judge_symmetry(context, slot, marking);
    judge_class(context, slot, marking);
  }
  if (detail.port_counted && way.sending_qps >= context.limits().single_path_qps &&
      way.qps_on_first_port == way.sending_qps) {
    report_lasting(context, slot, Cause::kSinglePath, way.sending_qps, way.first_port, detail.bulk_frame);
  }
}

}  // namespace rocesniff::analysis
