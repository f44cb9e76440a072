#include "rocesniff/analysis/judge/marking.h"

#include <bit>

#include "rocesniff/analysis/follow/messages.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kMismatchAdvice =
    "One direction is probably outside the lossless class. Give both ends the same traffic class (NCCL_IB_TC, "
    "UCX_IB_TRAFFIC_CLASS, cma_roce_tos) and priority map (mlnx_qos), and check that no switch re-marks it.";

constexpr Cause kDscpMismatch{
    .kind = Kind::kQosMismatch,
    .severity = Severity::kWarning,
    .noun = "flow",
    .summary = "Bulk data {flow} uses DSCP {first}, but bulk data coming back uses DSCP {second}.",
    .advice = kMismatchAdvice,
};

constexpr Cause kPriorityMismatch{
    .kind = Kind::kQosMismatch,
    .severity = Severity::kWarning,
    .noun = "flow",
    .summary = "Bulk data {flow} uses VLAN priority {first}, but bulk data coming back uses priority {second}.",
    .advice = kMismatchAdvice,
};

constexpr std::string_view kClassAdvice =
    "Set the job's traffic class to four times the lossless DSCP, plus 2 for ECN: NCCL_IB_TC, "
    "UCX_IB_TRAFFIC_CLASS or cma_roce_tos on {from}. If it leaves {from} right, a switch re-marks it.";

constexpr Cause kUnexpectedDscp{
    .kind = Kind::kWrongTrafficClass,
    .severity = Severity::kWarning,
    .noun = "flow",
    .summary =
        "Bulk data {flow} uses DSCP {first} where {second} is expected, so it travels outside the lossless class.",
    .advice = kClassAdvice,
};

constexpr Cause kNotEcnCapable{
    .kind = Kind::kWrongTrafficClass,
    .severity = Severity::kWarning,
    .noun = "flow",
    .summary =
        "Bulk data {flow} is not ECN-capable, so a congested switch must pause or drop it instead of marking it.",
    .advice = kClassAdvice,
};

constexpr Cause kSinglePath{
    .kind = Kind::kSinglePath,
    .severity = Severity::kInfo,
    .noun = "QP",
    .summary = "All {first} QPs from {from} to {to} use UDP source port {second}, so ECMP sends them down one path.",
    .advice =
        "If the fabric has several paths, give each QP its own flow label or UDP source port in the library that "
        "makes them, or have the switches hash on the destination QP.",
};

// The fault lasts as long as the flow does. It is counted once for each flow, and after that only kept alive.
void report_lasting(Context& context, Slot slot, const Cause* cause, std::uint64_t first, std::uint64_t second,
                    bool slight = false) {
  const Detail& detail = context.detail(slot);
  const Kind kind = cause->kind;
  const bool counted = (detail.reported >> index(kind) & 1) != 0 && context.book.is_open(kind, context.sent_by(slot));
  context.report(slot, {.cause = cause,
                        .count = counted ? 0U : 1U,
                        .since = counted ? std::nullopt : std::optional(detail.older_mark.time),
                        .until = context.flow(slot).last_time,
                        .frames = {detail.bulk_frame},
                        .slight = slight,
                        .facts = {.first = first, .second = second}});
}

bool is_slight(const Context& context, const Flow& flow) {
  return static_cast<double>(flow.payload_bytes) < context.limits().mismatch_bytes;
}

// Either direction shows a mismatch. It is charged to the one that comes from the lower address.
void judge_symmetry(Context& context, Slot slot) {
  const Flow* peer = context.peer(slot);
  const bool both_ways = peer != nullptr && peer->marking != 0;
  if (context.flow(slot).key.dst < context.flow(slot).key.src) {
    if (both_ways) judge_symmetry(context, context.flow(slot).peer);
    return;
  }
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  const Marking there{flow.marking};
  if (both_ways) {
    const Marking back{peer->marking};
    const bool slight = is_slight(context, flow) || is_slight(context, *peer);
    if (back.dscp() != there.dscp()) {
      report_lasting(context, slot, &kDscpMismatch, there.dscp(), back.dscp(), slight);
    } else if (back.tagged() && there.tagged() && back.priority() != there.priority()) {
      report_lasting(context, slot, &kPriorityMismatch, there.priority(), back.priority(), slight);
    }
  } else if (static_cast<double>(std::abs(detail.back->bulk_time - flow.last_time)) < context.limits().quiet_time &&
             (detail.back->bulk_dscps & detail.way->bulk_dscps) == 0) {
    // Some libraries use a QP for each direction.
    report_lasting(context, slot, &kDscpMismatch, there.dscp(), std::countr_zero(detail.back->bulk_dscps),
                   is_slight(context, flow));
  }
}

void judge_class(Context& context, Slot slot) {
  const Marking marking{context.flow(slot).marking};
  const std::uint64_t expected = context.settings.expected_dscps;
  if (expected == 0 || context.detail(slot).encap != wire::Encap::kRoceV2) return;
  if ((expected >> marking.dscp() & 1) == 0) {
    report_lasting(context, slot, &kUnexpectedDscp, marking.dscp(), std::countr_zero(expected));
  } else if (!marking.ecn_capable()) {
    report_lasting(context, slot, &kNotEcnCapable, 0, 0);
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
  Way& way = *detail.way;
  if (context.flow(slot).marking != 0 && detail.encap != wire::Encap::kInfiniBand) {
    way.bulk_time = std::max(way.bulk_time, context.flow(slot).last_time);
    judge_symmetry(context, slot);
    judge_class(context, slot);
  }
  if (detail.port_counted && way.sending_qps >= context.limits().single_path_qps &&
      way.qps_on_first_port == way.sending_qps) {
    report_lasting(context, slot, &kSinglePath, way.sending_qps, way.first_port);
  }
}

}  // namespace rocesniff::analysis
