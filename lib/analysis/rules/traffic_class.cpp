// How bulk data is classed, and how it is spread over paths.

#include <bit>

#include "rocesniff/analysis/findings/rule.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kMismatchAdvice =
    "One direction is probably outside the lossless class. Give both ends the same traffic class (NCCL_IB_TC, "
    "UCX_IB_TRAFFIC_CLASS, cma_roce_tos) and priority map (mlnx_qos), and check that no switch re-marks it.";
constexpr std::string_view kClassAdvice =
    "Set the job's traffic class to four times the lossless DSCP, plus 2 for ECN: NCCL_IB_TC, UCX_IB_TRAFFIC_CLASS or "
    "cma_roce_tos on {from}. If it leaves {from} right, a switch re-marks it.";

constexpr Cause kDscpMismatch{Kind::kQosMismatch, Severity::kWarning, "flow",
                              "Bulk data {flow} uses DSCP {first}, but bulk data coming back uses DSCP {second}.",
                              kMismatchAdvice};
constexpr Cause kPriorityMismatch{
    Kind::kQosMismatch, Severity::kWarning, "flow",
    "Bulk data {flow} uses VLAN priority {first}, but bulk data coming back uses priority {second}.", kMismatchAdvice};
constexpr Cause kUnexpectedDscp{
    Kind::kWrongTrafficClass, Severity::kWarning, "flow",
    "Bulk data {flow} uses DSCP {first} where {second} is expected, so it travels outside the lossless class.",
    kClassAdvice};
constexpr Cause kNotEcnCapable{
    Kind::kWrongTrafficClass, Severity::kWarning, "flow",
    "Bulk data {flow} is not ECN-capable, so a congested switch must pause or drop it instead of marking it.",
    kClassAdvice};
constexpr Cause kSinglePath{
    Kind::kSinglePath, Severity::kInfo, "QP",
    "All {first} QPs from {from} to {to} use UDP source port {second}, so ECMP sends them down one path.",
    "If the fabric has several paths, give each QP its own flow label or UDP source port in the library that makes "
    "them, or have the switches hash on the destination QP."};

class TrafficClassRule final : public Rule {
 public:
  using Rule::Rule;

  void on_review(const FlowView& flow) override {
    if (is_bulk(flow)) {
      // Either direction shows a mismatch. It is charged to the one that comes from the lower address.
      const bool lower = !(flow.flow().key.dst < flow.flow().key.src);
      if (flow.peer() && is_bulk(*flow.peer())) {
        lower ? compare(flow, *flow.peer()) : compare(*flow.peer(), flow);
      } else if (lower) {
        compare_with_other_qps(flow);
      }
      check_class(flow);
    }
    const HostPair& hosts = flow.hosts();
    if (flow.cold().port_counted && !hosts.sprays && hosts.sending_qps >= thresholds().single_path_qps &&
        hosts.qps_on_first_port == hosts.sending_qps)
      report_lasting(flow, kSinglePath, hosts.sending_qps, hosts.first_port);
  }

 private:
  bool is_bulk(const FlowView& flow) const {
    return flow.flow().marking && flow.cold().encap != wire::Encap::kInfiniBand &&
           static_cast<double>(flow.flow().payload_bytes) >= thresholds().bulk_bytes;
  }

  void compare(const FlowView& flow, const FlowView& back) {
    const Marking there = flow.flow().marking;
    const Marking here = back.flow().marking;
    const bool slight = static_cast<double>(std::min(flow.flow().payload_bytes, back.flow().payload_bytes)) <
                        thresholds().mismatch_bytes;
    if (there.dscp() != here.dscp()) {
      report_lasting(flow, kDscpMismatch, there.dscp(), here.dscp(), slight);
    } else if (there.tagged() && here.tagged() && there.priority() != here.priority()) {
      report_lasting(flow, kPriorityMismatch, there.priority(), here.priority(), slight);
    }
  }

  // Some libraries use a QP for each direction.
  void compare_with_other_qps(const FlowView& flow) {
    const HostPair& back = *flow.hosts().reverse;
    if (back.bulk_dscps == 0 || (back.bulk_dscps & flow.hosts().bulk_dscps) != 0) return;
    std::optional<FlowView> heaviest;
    flow.visit_flows(back, [&](const FlowView& other) {
      const bool at_once =
          static_cast<double>(std::abs(other.flow().last_time - flow.flow().last_time)) < thresholds().quiet_time;
      if (is_bulk(other) && at_once && other.flow().key.segment == flow.flow().key.segment &&
          (!heaviest || other.flow().payload_bytes > heaviest->flow().payload_bytes)) {
        heaviest = other;
      }
    });
    if (heaviest) compare(flow, *heaviest);
  }

  void check_class(const FlowView& flow) {
    const Marking marking = flow.flow().marking;
    const std::uint64_t expected = settings().expected_dscps;
    if (expected == 0 || flow.cold().encap != wire::Encap::kRoceV2) return;
    if ((expected >> marking.dscp() & 1) == 0) {
      report_lasting(flow, kUnexpectedDscp, marking.dscp(), std::countr_zero(expected));
    } else if (!marking.ecn_capable()) {
      report_lasting(flow, kNotEcnCapable, 0, 0);
    }
  }

  // The fault lasts as long as the flow does. It is counted once for each flow, and after that only kept alive.
  void report_lasting(const FlowView& flow, const Cause& cause, std::uint64_t first, std::uint64_t second,
                      bool slight = false) {
    const bool counted = findings().names(cause.kind, flow);
    report(flow, {.cause = &cause,
                  .count = counted ? 0U : 1U,
                  .since = counted ? std::nullopt : std::optional(flow.cold().older_mark.time),
                  .until = flow.flow().last_time,
                  .frames = {flow.cold().class_frame},
                  .slight = slight,
                  .facts = {.first = first, .second = second}});
  }
};

}  // namespace

ROCESNIFF_RULE(traffic_class, TrafficClassRule)

}  // namespace rocesniff::analysis
