#include "rocesniff/analysis/follow/describe.h"

namespace rocesniff::analysis {
namespace {

// Whether the home flow's source is the end that connected, or else the one that sent the first request.
bool home_leads(const Context& context, Slot home) {
  const Detail& detail = context.detail(home);
  if (detail.paired_by == PairedBy::kCm) return detail.active_side;
  return !detail.began_with_answer;
}

void add_own(Traffic& traffic, const Context& context, Slot slot) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  const FlowCounts& counts = detail.counts;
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
  traffic.bytes_per_second = recent_rate(flow, detail, context.now);
  if (detail.congestion) {
    traffic.ce_to_cnp = detail.congestion->ce_to_cnp;
    traffic.rate_before_congestion = detail.congestion->rate_before;
    traffic.rate_in_congestion = detail.congestion->lowest_rate;
  }
  traffic.direction = detail.direction;
  traffic.encap = detail.encap;
  traffic.udp_source_port = detail.udp_port;
  traffic.traffic_class = detail.traffic_class;
  traffic.vlan_tci = detail.vlan_tci;
}

void add_answers(Traffic& traffic, const Context& context, Slot responder) {
  const Detail& detail = context.detail(responder);
  traffic.seq_naks = detail.counts.seq_naks;
  traffic.rnr_naks = detail.counts.rnr_naks;
  traffic.fatal_naks = detail.counts.fatal_naks;
  traffic.cnp = detail.counts.cnp;
  traffic.ack_latency = context.flow(responder).latency;
  if (traffic.direction == wire::Direction::kUnknown) traffic.direction = opposite(detail.direction);
}

ConnectionState state_of(const Detail& detail) {
  if (detail.state != ConnectionState::kOpen || !detail.recovery) return detail.state;
  const Recovery& recovery = *detail.recovery;
  const bool stalled = (recovery.retries && !recovery.retries.recovered()) ||
                       (recovery.stall_psn != kNoPsn && recovery.stall_kind == Kind::kReceiverNotReady);
  return stalled ? ConnectionState::kStalled : ConnectionState::kOpen;
}

}  // namespace

Endpoint source_of(const Context& context, Slot slot) {
  const Flow* peer = context.peer(slot);
  const std::uint32_t qp = peer != nullptr ? peer->key.qp : context.detail(slot).source_qp;
  return {context.flow(slot).key.src, qp == FlowKey::kNoQp ? std::nullopt : std::optional(qp)};
}

ConnectionRef reference_to(const Context& context, Slot slot) {
  const Slot home = context.flow(slot).home;
  const FlowKey& key = context.flow(home).key;
  ConnectionRef reference{context.detail(home).id, home, source_of(context, home), {key.dst, key.qp}};
  if (!home_leads(context, home)) std::swap(reference.a, reference.b);
  return reference;
}

bool heads_connection(const Context& context, Slot slot) {
  const Flow& flow = context.flow(slot);
  if (!flow.in_use() || flow.home != slot) return false;
  return flow.key.qp > 1 || context.detail(slot).transport != wire::Transport::kUd;
}

Connection describe(const Context& context, Slot slot) {
  const ConnectionRef reference = reference_to(context, slot);
  const Flow& flow = context.flow(reference.slot);
  const Detail& detail = context.detail(reference.slot);
  Connection connection{.id = reference.id,
                        .a = reference.a,
                        .b = reference.b,
                        .transport = detail.dc ? "DC" : wire::transport_name(detail.transport),
                        .paired_by = detail.paired_by,
                        .state = state_of(detail),
                        .mtu = detail.mtu,
                        .first_time = detail.first_time + context.to_system,
                        .last_time = flow.last_time + context.to_system};
  if (detail.paired_by == PairedBy::kCm) connection.service = detail.service;
  const bool leads = home_leads(context, reference.slot);
  Traffic& there = leads ? connection.a_to_b : connection.b_to_a;
  Traffic& back = leads ? connection.b_to_a : connection.a_to_b;
  add_own(there, context, reference.slot);
  if (flow.paired()) {
    const Detail& other = context.detail(flow.peer);
    add_own(back, context, flow.peer);
    add_answers(there, context, flow.peer);
    connection.state = std::max(connection.state, state_of(other));
    connection.mtu = std::max(detail.mtu, other.mtu);
    connection.last_time = std::max(connection.last_time, context.flow(flow.peer).last_time + context.to_system);
  }
  add_answers(back, context, reference.slot);
  return connection;
}

}  // namespace rocesniff::analysis
