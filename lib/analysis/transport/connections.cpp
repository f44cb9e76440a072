#include "rocesniff/analysis/transport/connections.h"

#include "rocesniff/analysis/transport/turnover.h"
#include "rocesniff/wire/aeth.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/headers.h"
#include "rocesniff/wire/mad.h"
#include "rocesniff/wire/pause.h"

namespace rocesniff::analysis {
namespace {

using wire::Packet;

// As a ConnectX sends it: a connect request goes to this QP, and its answer has a syndrome that in RC would be a NAK.
constexpr std::uint32_t kDcConnectQp = 0xffffff;
constexpr std::uint8_t kDcConnected = 0x64;
// A card sends two CNPs for one QP at least 4 microseconds apart, unless it is told otherwise.
constexpr Nanos kShortestRepeat = 2 * kMicrosecond;

// In the 20 bytes after a DC packet's BTH, bytes 1 to 3 are its sender's own QP number.
std::uint32_t dc_source_qp(const wire::Frame& frame, const Packet& packet) {
  return wire::load24(frame.data + packet.bth_offset + wire::kBthSize + 1);
}

}  // namespace

Connections::Connections(Budget& budget, bool keep_ended)
    : port_(std::max<std::size_t>(budget.flows.limit(), 1)),
      pairing_(port_),
      lifecycle_(port_, pairing_, budget, keep_ended),
      cm_(port_, lifecycle_, pairing_),
      sweep_(port_, lifecycle_, pairing_) {}

Connections::Outcome Connections::follow(const wire::Frame& frame, const Packet& packet, const Sighting& sighting) {
  if (is_followed_as_dc(frame, packet)) return follow_dc(frame, packet, sighting);
  const FlowKey key{packet.src, packet.dst, packet.dest_qp, segment_of(packet)};
  Outcome outcome = follow_flow(key, frame, packet, sighting);
  if (!packet.has(Packet::kMad) || !wire::is_known_mad(frame, packet)) return outcome;

  outcome.tag.flags |= Tag::kNotable;
  const Slot slot = outcome.tag.slot;
  const bool damaged = packet.icrc == wire::Icrc::kBad && slot != kNoSlot && port_.flows.flow(slot).has_good_icrc;
  const std::optional<wire::CmMessage> message = wire::parse_cm(wire::payload_bytes(frame, packet));
  if (message && !damaged && !outcome.copy) outcome.tag = cm_.on_message(key, packet.direction, *message);
  return outcome;
}

// DC is RC behind a header of its own, so the packet is followed as the RC packet that it carries.
Connections::Outcome Connections::follow_dc(const wire::Frame& frame, const Packet& packet, const Sighting& sighting) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  Packet inner = packet;
  if (info.operation != wire::Operation::kResync) inner.opcode &= 0x1f;
  const std::uint32_t aeth = packet.bth_offset + wire::kBthSize + wire::kDcHeaderSize;
  bool understood = true;
  if (info.has(wire::header::kAeth) && frame.captured > aeth && frame.data[aeth] != kDcConnected) {
    inner.flags |= Packet::kHasAeth;
    inner.syndrome = frame.data[aeth];
    understood = !wire::is_fatal_nak(inner.syndrome);
  }
  if (!understood) inner.opcode = packet.opcode | 0x1f;
  const std::uint32_t qp = info.is_request() ? dc_source_qp(frame, packet) | FlowKey::kFromDcInitiator
                                             : packet.dest_qp | FlowKey::kToDcInitiator;
  return follow_flow({packet.src, packet.dst, qp, segment_of(packet)}, frame, inner, sighting);
}

Connections::Outcome Connections::follow_flow(const FlowKey& key, const wire::Frame& frame, const Packet& packet,
                                              const Sighting& sighting) {
  FlowTable& flows = port_.flows;
  Slot slot = find_flow(key, packet, sighting);
  const bool sound = slot != kNoSlot && (packet.icrc != wire::Icrc::kBad || !flows.flow(slot).has_good_icrc);
  if (sound && sighting.kind == Sighting::Kind::kFirst && !follows_on(slot, packet) &&
      starts_new_connection({flows, slot}, packet, port_.timeline, pairing_)) {
    lifecycle_.end(std::exchange(slot, kNoSlot));
  }
  if (slot == kNoSlot) slot = lifecycle_.open(key);
  if (slot == kNoSlot) {
    ++port_.counts.untracked_packets;
    return {.copy = sighting.kind == Sighting::Kind::kCopy};
  }

  Flow& flow = flows.flow(slot);
  FlowColdState& cold = flows.cold(slot);
  const bool first = flow.packets == 0;
  if (first) on_first_packet(slot, frame, packet);
  if (key.is_dc() && packet.dest_qp != kDcConnectQp) cold.dest_qp = packet.dest_qp;
  if (port_.timeline.now >= flow.review_at) lifecycle_.review_sender(slot);
  if ((flow.packets + 1) % kUpkeepInterval == 0) keep_up(slot);

  // A damaged packet's PSN is believed only where it is the one expected.
  const bool trusted = packet.icrc != wire::Icrc::kBad || on_bad_icrc(slot, packet) || packet.has(Packet::kCnp) ||
                       (follows_on(slot, packet) && wire::is_ack(packet.syndrome));
  const bool may_be_copy = sighting.kind != Sighting::Kind::kFirst;
  if (!may_be_copy) meter(slot, frame, packet);
  const Arrival arrival = sighting.kind == Sighting::Kind::kCopy ? Arrival::kCopy
                          : trusted                              ? follow_transport(slot, frame, packet, sighting)
                                                                 : Arrival::kNew;
  if (arrival == Arrival::kCopy) {
    ++cold.counts.duplicates;
    ++port_.counts.duplicates;
    cold.hosts->has_copies |= cold.counts.duplicates > 2;
    // A switch marks on the way out, so only the later copy may carry the mark.
    if (packet.has(Packet::kCongested) && !sighting.was_marked) CongestionMeter(port_, slot).on_mark(packet);
  } else if (may_be_copy) {
    meter(slot, frame, packet);
  }
  count_packet(flow, frame, packet);

  const bool nak = packet.has(Packet::kHasAeth) && !wire::is_ack(packet.syndrome) && arrival != Arrival::kCopy;
  const unsigned flags = (nak || packet.icrc == wire::Icrc::kBad ? Tag::kNotable : 0) |
                         (arrival == Arrival::kResent ? Tag::kResent : 0) | (first && !flow.paired() ? Tag::kFirst : 0);
  return {{flow.connection_slot, static_cast<std::uint8_t>(flags)}, arrival == Arrival::kCopy};
}

void Connections::count_run(Slot slot, const Packet& packet, std::uint32_t packets, std::uint64_t bytes, Nanos until) {
  Flow& flow = port_.flows.flow(slot);
  const wire::OpcodeInfo info = wire::opcode_info(packet.opcode);
  const std::uint64_t payload = std::uint64_t{packets} * packet.payload_length;
  if (flow.congested) CongestionMeter(port_, slot).measure_run(packets, bytes, until, info.starts_message());
  if (info.ends_message()) {
    flow.messages += packets;
    port_.counts.messages += packets;
  } else {
    std::uint32_t& so_far = info.is_response() ? flow.response_bytes : flow.message_bytes;
    so_far = static_cast<std::uint32_t>(std::min<std::uint64_t>(so_far + payload, Flow::kSizeUnknown));
  }
  flow.payload_bytes += payload;
  port_.counts.payload_bytes += payload;
  count_packets(slot, packets, bytes, until);
}

void Connections::count_acks(Slot slot, const AckRun& acks, std::uint64_t bytes, Nanos until) {
  Responder(port_, slot).on_acks(acks.last_psn, until);
  count_packets(slot, acks.packets, bytes, until);
}

void Connections::count_packets(Slot slot, std::uint32_t packets, std::uint64_t bytes, Nanos until) {
  Flow& flow = port_.flows.flow(slot);
  flow.bytes += bytes;
  flow.last_time = std::max(flow.last_time, until);
  const std::uint64_t before = std::exchange(flow.packets, flow.packets + packets);
  if (before / kUpkeepInterval != flow.packets / kUpkeepInterval) keep_up(slot);
}

void Connections::keep_up(Slot slot) {
  port_.flows.cold(slot).counts.messages += std::exchange(port_.flows.flow(slot).messages, 0);
  Requester(port_, slot).keep_psns_close();
  port_.listeners.emit(&Listener::on_progress, FlowView(port_.flows, slot));
}

// The same addresses and QP number in another VLAN or VNI are another tenant, unless the packet shows otherwise.
Slot Connections::find_flow(const FlowKey& key, const Packet& packet, const Sighting& sighting) {
  FlowTable& flows = port_.flows;
  if (const Slot exact = flows.find(key); exact != kNoSlot) return exact;
  const Slot slot = flows.find_in_any_segment(key, [&](Slot other) {
    const Flow& flow = flows.flow(other);
    const FlowColdState& cold = flows.cold(other);
    if (sighting.kind == Sighting::Kind::kCopy) return true;
    if (cold.hosts->has_tenants) return false;
    // A CNP may travel in a class of its own, and so may the CM's messages that made the flow.
    if (packet.has(Packet::kCnp) || flow.packets == cold.counts.cnp) return true;
    const std::uint32_t expected = wire::opcode_info(packet.opcode).is_request() ? flow.next_psn : flow.response_psn;
    return packet.hop_limit != cold.hop_limit && std::abs(wire::psn_diff(packet.psn, expected)) < kPsnWindow;
  });
  if (slot != kNoSlot && flows.flow(slot).packets == flows.cold(slot).counts.cnp)
    flows.flow(slot).key.segment = key.segment;
  return slot;
}

void Connections::on_first_packet(Slot slot, const wire::Frame& frame, const Packet& packet) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  Flow& flow = port_.flows.flow(slot);
  FlowColdState& cold = port_.flows.cold(slot);
  // A CNP says nothing of its connection: it has a transport, a port and a class of its own.
  const bool cnp = packet.has(Packet::kCnp);
  if (!cnp && !flow.key.is_dc()) cold.transport = info.transport;
  if (!cnp) cold.udp_port = packet.udp_source_port;
  cold.began_with_answer = cnp || info.is_response();
  cold.encap = packet.encap;
  cold.direction = packet.direction;
  cold.traffic_class = packet.traffic_class;
  cold.hop_limit = static_cast<std::uint8_t>(packet.hop_limit);
  if (packet.has(Packet::kHasVlan)) cold.vlan_tci = packet.vlan_tci;
  if (packet.has(Packet::kHasVni)) cold.vni = std::uint32_t{packet.vni};
  if (cold.hosts->first_time == kNever) cold.hosts->first_time = cold.hosts->reverse->first_time = port_.timeline.now;
  cold.older_mark = cold.newer_mark = {port_.timeline.now, 0};
  if (flow.key.is_dc()) {
    cold.source_qp = dc_source_qp(frame, packet);
  } else if (info.transport == wire::Transport::kUd) {
    const auto parsed = wire::parse_headers(wire::transport_bytes(frame, packet));
    if (parsed && parsed->has(wire::header::kDeth)) cold.source_qp = parsed->deth.source_qp;
  }
  flow.needs_review = true;
  port_.listeners.emit(&Listener::on_first_packet, FlowView(port_.flows, slot));
  if (!flow.paired() && is_connected(cold.transport)) pairing_.on_first_packet(slot);
}

bool Connections::follows_on(Slot slot, const Packet& packet) const {
  const Flow& flow = port_.flows.flow(slot);
  if (wire::opcode_info(packet.opcode).is_request()) return flow.has_requested() && packet.psn == flow.next_psn;
  return flow.paired() && port_.flows.flow(flow.peer).outstanding().contains(packet.psn);
}

// Returns whether the packet can be believed all the same, because the capture seems to alter them all.
bool Connections::on_bad_icrc(Slot slot, const Packet& packet) {
  Flow& flow = port_.flows.flow(slot);
  FlowColdState& cold = port_.flows.cold(slot);
  BadIcrcs& bad = port_.flows.bad_icrcs.ensure(cold.bad_icrcs);
  if (bad.packets.count == 0) {
    bad.packets_before = flow.packets;
    bad.resent_before = cold.counts.resent;
    flow.review_at = std::min(flow.review_at, port_.timeline.now + kShortReview);
    flow.needs_review = true;
    if (flow.has_good_icrc) port_.listeners.emit(&Listener::on_trouble, FlowView(port_.flows, slot));
  }
  bad.packets.add(port_.timeline);
  ++cold.counts.icrc_errors;
  const bool damaged =
      flow.has_good_icrc && (bad.packets.count < 4 || bad.packets.count * 2 < flow.packets - bad.packets_before);
  bad.damaged_psn = damaged ? packet.psn : kNoPsn;
  return !damaged;
}

void Connections::meter(Slot slot, const wire::Frame& frame, const Packet& packet) {
  CongestionMeter congestion(port_, slot);
  if (packet.has(Packet::kCongested)) congestion.on_mark(packet);
  if (port_.flows.flow(slot).congested) congestion.measure(frame, packet);
}

Arrival Connections::follow_transport(Slot slot, const wire::Frame& frame, const Packet& packet,
                                      const Sighting& sighting) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  Flow& flow = port_.flows.flow(slot);
  FlowColdState& cold = port_.flows.cold(slot);
  const bool connected = info.known() && (is_connected(info.transport) || flow.key.is_dc());
  if (packet.has(Packet::kTooShort)) return Arrival::kNew;

  if (!connected) {
    // With no PSN to go by, every second one is a copy where the capture is known to make them.
    const bool doubled = cold.hosts->has_copies || cold.hosts->reverse->has_copies || sighting.age < kShortestRepeat;
    if (sighting.kind == Sighting::Kind::kAlike && sighting.earlier % 2 == 1 && doubled) return Arrival::kCopy;
    if (packet.has(Packet::kCnp)) {
      if (!flow.paired()) pairing_.on_stray_response(slot, packet);
      if (flow.paired() && port_.timeline.now >= port_.flows.flow(flow.peer).review_at)
        lifecycle_.review_sender(flow.peer);
      CongestionMeter(port_, slot).on_cnp();
    } else if (!info.known() || info.transport != wire::Transport::kUd) {
      ++port_.counts.not_judged[static_cast<std::size_t>(NotJudged::kUnknownTransport)];
      if (!flow.has_requested() && !flow.has_responded()) cold.not_judged = NotJudged::kUnknownTransport;
    } else if (!packet.has(Packet::kMad)) {
      FlowMachine(port_, slot).count_stray_data(packet);
    }
    return Arrival::kNew;
  }

  if (!flow.key.is_dc()) pairing_.check_port(slot, packet);
  if (info.is_response()) {
    if (!flow.paired() || !Requester(port_, flow.peer).within_reach(packet.psn))
      pairing_.on_stray_response(slot, packet);
    return Responder(port_, slot).on_response(packet, sighting);
  }
  if (!flow.has_requested()) {
    if (!flow.key.is_dc()) cold.transport = info.transport;
    pairing_.on_first_request(slot);
  }
  const Arrival arrival = Requester(port_, slot).on_request(frame, packet, sighting);
  if (!flow.paired() && (flow.awaits_answer || packet.has(Packet::kAckRequested)))
    pairing_.on_unpaired_request(slot, packet);
  return arrival;
}

void Connections::follow_other(const wire::Frame& frame, const Packet& packet) {
  if (packet.has(Packet::kIcmpError)) {
    if (const auto error = wire::icmp_error(frame, packet)) port_.listeners.emit(&Listener::on_icmp_error, *error);
  }
  if (packet.kind != wire::FrameKind::kPause) return;
  const wire::Pause pause = wire::parse_pause(frame, packet);
  if (pause.link) port_.listeners.emit(&Listener::on_pause, PauseFrame{std::nullopt, *pause.link});
  for (unsigned priority = 0; priority < pause.priorities.size(); ++priority) {
    if (pause.priorities[priority])
      port_.listeners.emit(&Listener::on_pause, PauseFrame{priority, *pause.priorities[priority]});
  }
}

void Connections::tick() {
  sweep_.after_time();
  lifecycle_.give_back_surplus();
}

void Connections::finish() {
  for (Slot slot = 0; slot < port_.flows.end(); ++slot) {
    if (port_.flows.flow(slot).in_use()) lifecycle_.review(slot, true);
  }
}

void Connections::set_host_qps(std::vector<HostQp> qps) {
  pairing_.set_host_qps(std::move(qps));
  sweep_.host_qps_changed();
}

}  // namespace rocesniff::analysis
