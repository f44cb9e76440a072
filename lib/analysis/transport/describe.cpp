#include "rocesniff/analysis/transport/describe.h"

namespace rocesniff::analysis {
namespace {

void add_own(Traffic& traffic, const FlowView& view, Nanos now) {
  const Flow& flow = view.flow();
  const FlowColdState& cold = view.cold();
  const FlowCounts& counts = cold.counts;
  traffic.packets = flow.packets;
  traffic.bytes = flow.bytes;
  traffic.payload_bytes = flow.payload_bytes;
  traffic.messages = counts.messages + flow.messages;
  traffic.resent = counts.resent;
  traffic.timeouts = counts.timeouts;
  traffic.ce = counts.ce;
  traffic.icrc_errors = counts.icrc_errors;
  traffic.reordered = counts.reordered;
  traffic.uncaptured = counts.uncaptured;
  traffic.duplicates = counts.duplicates;
  traffic.smallest_message = std::min(flow.smallest_message, flow.largest_message);
  traffic.largest_message = flow.largest_message;
  traffic.stalled = counts.stalled;
  traffic.bytes_per_second = view.recent_rate(now);
  if (cold.congestion) {
    traffic.ce_to_cnp = cold.congestion->ce_to_cnp;
    traffic.rate_before_congestion = cold.congestion->rate_before;
    traffic.rate_in_congestion = cold.congestion->lowest_rate;
  }
  traffic.direction = cold.direction;
  traffic.encap = cold.encap;
  traffic.udp_source_port = cold.udp_port;
  traffic.traffic_class = cold.traffic_class;
  traffic.vlan_tci = cold.vlan_tci;
}

void add_answers(Traffic& traffic, const FlowView& responder) {
  const FlowCounts& counts = responder.cold().counts;
  traffic.seq_naks = counts.seq_naks;
  traffic.rnr_naks = counts.rnr_naks;
  traffic.fatal_naks = counts.fatal_naks;
  traffic.cnp = counts.cnp;
  traffic.ack_latency = responder.flow().latency;
  if (traffic.direction == wire::Direction::kUnknown) traffic.direction = opposite(responder.cold().direction);
}

ConnectionState state_of(const FlowView& view) {
  const FlowColdState& cold = view.cold();
  if (cold.state != ConnectionState::kOpen || !cold.recovery) return cold.state;
  const Recovery& recovery = *cold.recovery;
  const bool stalled = (recovery.retries && !recovery.retries.recovered()) ||
                       recovery.wait.reason == NakWait::Reason::kRnrNak ||
                       view.flow().requester == RequesterState::kRnrWait;
  return stalled ? ConnectionState::kStalled : ConnectionState::kOpen;
}

}  // namespace

bool heads_connection(const FlowView& view) {
  const Flow& flow = view.flow();
  return flow.in_use() && flow.connection_slot == view.slot() &&
         (flow.key.qp > 1 || view.cold().transport != wire::Transport::kUd);
}

Connection describe(const FlowView& view, const TransportState& port) {
  const Nanos now = port.timeline.now;
  const ConnectionRef reference = view.connection();
  const FlowColdState& cold = view.cold();
  Connection connection{.id = reference.id,
                        .a = reference.a,
                        .b = reference.b,
                        .transport = view.flow().key.is_dc() ? "DC" : wire::transport_name(cold.transport),
                        .paired_by = cold.paired_by,
                        .first_time = cold.first_time,
                        .last_time = kNever,
                        .handshake = reference.handshake};
  if (cold.cm) connection.service = cold.cm->service;
  if (const storage::Protocol* protocol = port.storage.protocol(view.slot()))
    connection.service = Service{connection.service.value_or(Service{}).port, protocol->name};
  if (const storage::ConnectionSummary* summary = port.storage.summary(view.slot())) connection.storage = *summary;

  const std::optional<FlowView> peer = view.peer();
  for (const std::optional<FlowView>& half : {std::optional(view), peer}) {
    if (half) add_own(half->leads() ? connection.a_to_b : connection.b_to_a, *half, now);
  }
  for (const std::optional<FlowView>& half : {std::optional(view), peer}) {
    if (!half) continue;
    add_answers(half->leads() ? connection.b_to_a : connection.a_to_b, *half);
    connection.state = std::max(connection.state, state_of(*half));
    connection.mtu = std::max<std::uint32_t>(connection.mtu, half->cold().mtu);
    connection.last_time = std::max(connection.last_time, half->flow().last_time);
    connection.last_ack_time = std::max(connection.last_ack_time, half->flow().response_time);
    if (!connection.not_judged) connection.not_judged = half->cold().not_judged;
    if (!connection.vni) connection.vni = half->cold().vni;
  }
  return connection;
}

}  // namespace rocesniff::analysis
