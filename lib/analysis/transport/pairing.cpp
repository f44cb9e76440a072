#include "rocesniff/analysis/transport/pairing.h"

#include <algorithm>
#include <bit>

#include "rocesniff/wire/source_port.h"

namespace rocesniff::analysis {
namespace {

// An answer comes soon after its request, so a flow that has been silent this long is no rival for it.
constexpr Nanos kRivalsFade = 10 * kSecond;
// How far a capture may show answers ahead of their requests.
constexpr std::int32_t kMostLead = 1024;
constexpr std::size_t kNewestFlows = 8;

// Counts the flows that something fits.
struct Candidates {
  Slot last = kNoSlot;
  unsigned count = 0;

  void add(Slot slot) {
    last = slot;
    ++count;
  }
  Slot sole() const { return count == 1 ? last : kNoSlot; }
};

// Where a library gives every QP one port, or sprays over many, some two QP numbers are bound to yield one by chance.
bool ports_may_name_qps(const HostPair& hosts) {
  return !hosts.sprays && (hosts.sending_qps < 8 || hosts.qps_on_first_port < hosts.sending_qps);
}

}  // namespace

void Pairing::on_first_packet(Slot slot) {
  const FlowKey& key = flows_.flow(slot).key;
  // Before it was known that tenants share these addresses, two of them may have been taken for one connection.
  const Slot crossed = flows_.find_in_any_segment(
      key, [&](Slot twin) { return flows_.flow(twin).paired() && !may_pair(twin, flows_.flow(twin).peer); });
  if (crossed != kNoSlot) unpair(crossed);
  if (key.is_dc()) {
    const FlowKey back{key.dst, key.src, key.qp ^ (FlowKey::kFromDcInitiator | FlowKey::kToDcInitiator)};
    const Slot other = flows_.find_in_any_segment(back, [&](Slot found) { return may_pair(slot, found); });
    if (other != kNoSlot) pair(slot, other, PairedBy::kHeader);
    return;
  }
  pair_by_host(slot);
  if (flows_.flow(slot).paired()) return;
  Candidates named;
  unpaired_.visit_port(requesting_hosts(slot), flows_.cold(slot).udp_port, [&](Slot other) {
    if (may_pair(slot, other) && port_names_both(slot, other)) named.add(other);
  });
  // After a gap, its answer may have come first, and gone to a rival with the same PSNs.
  flows_.visit_list(requesting_hosts(slot).newest_flow, &FlowColdState::in_hosts, kNewestFlows, [&](Slot other) {
    if (flows_.cold(other).paired_by == PairedBy::kAcks && may_pair(slot, other) && port_names_both(slot, other) &&
        port_names_both(other, slot))
      named.add(other);
  });
  named.sole() == kNoSlot ? unpaired_.add(slot) : pair(slot, named.sole(), PairedBy::kUdpPort);
}

void Pairing::on_first_request(Slot slot) {
  FlowColdState& cold = flows_.cold(slot);
  if (flows_.flow(slot).key.is_dc()) return;
  if (!flows_.flow(slot).paired()) unpaired_.add_requester(slot);
  if (cold.encap != wire::Encap::kRoceV2 || cold.udp_port == 0) return;
  if (cold.hosts->sending_qps++ == 0) cold.hosts->first_port = cold.udp_port;
  cold.hosts->qps_on_first_port += cold.udp_port == cold.hosts->first_port;
  cold.port_counted = true;
}

void Pairing::on_unpaired_request(Slot slot, const wire::Packet& request) {
  check_port(slot, request);
  unpaired_.note_request(slot, request.psn);
}

void Pairing::check_port(Slot slot, const wire::Packet& packet) {
  FlowColdState& cold = flows_.cold(slot);
  if (cold.udp_port == packet.udp_source_port || packet.udp_source_port == 0) return;
  if (cold.udp_port != 0) {
    cold.hosts->sprays = cold.hosts->reverse->sprays = true;
  } else if (!cold.unpaired_by_port.listed && !cold.port_counted) {
    cold.udp_port = packet.udp_source_port;  // It began with a CNP, which has a port of its own.
  }
}

void Pairing::on_end(Slot slot) {
  FlowColdState& cold = flows_.cold(slot);
  unpaired_.remove(slot);
  if (!cold.port_counted) return;
  --cold.hosts->sending_qps;
  cold.hosts->qps_on_first_port -= cold.udp_port == cold.hosts->first_port;
}

void Pairing::pair(Slot one, Slot other, PairedBy by) {
  for (const Slot half : {one, other}) {
    if (flows_.flow(half).paired()) unpair(half);
  }
  if (flows_.cold(other).id < flows_.cold(one).id) std::swap(one, other);
  for (const auto& [half, peer] : {std::pair(one, other), std::pair(other, one)}) {
    unpaired_.remove(half);
    flows_.flow(half).peer = peer;
    flows_.flow(half).connection_slot = one;
    flows_.flow(half).needs_review = true;
    flows_.cold(half).paired_by = by;
  }

  FlowColdState& older = flows_.cold(one);
  FlowColdState& newer = flows_.cold(other);
  older.mtu = newer.mtu = std::max(older.mtu, newer.mtu);
  if (older.began_with_answer && !newer.began_with_answer) older.transport = newer.transport;
  if (port_names_both(one, other) && port_names_both(other, one))
    older.hosts->ports_name_qps = newer.hosts->ports_name_qps = true;
  port_.listeners.emit(&Listener::on_paired, FlowView(flows_, one), newer.id);
}

void Pairing::unpair(Slot slot) {
  for (const Slot half : {flows_.flow(slot).peer, slot}) {
    Flow& flow = flows_.flow(half);
    flow.peer = kNoSlot;
    flow.connection_slot = half;
    flows_.cold(half).paired_by = PairedBy::kNone;
    unpaired_.add(half);
    if (flow.has_requested()) unpaired_.add_requester(half);
  }
}

void Pairing::pair_by_host(Slot slot) {
  if (host_qps_.empty()) return;
  const Flow& flow = flows_.flow(slot);
  const FlowColdState& cold = flows_.cold(slot);
  // Only a packet that comes in names the local QP.
  if (cold.paired_by >= PairedBy::kHost || cold.direction == wire::Direction::kTx || !is_connected(cold.transport))
    return;
  const auto local = std::partition_point(host_qps_.begin(), host_qps_.end(),
                                          [&](const HostQp& qp) { return qp.local_qp < flow.key.qp; });
  if (local == host_qps_.end() || local->local_qp != flow.key.qp) return;
  const Slot other = flows_.find_in_any_segment({flow.key.dst, flow.key.src, local->remote_qp},
                                                [&](Slot found) { return may_pair(slot, found); });
  if (other == kNoSlot || flows_.cold(other).paired_by >= PairedBy::kHost) return;
  // With no direction, the numbers may be the other host's: enough to pair, but not to overrule.
  const bool taken = flow.peer != other && (flow.paired() || flows_.flow(other).paired());
  if (!taken || cold.direction == wire::Direction::kRx) pair(slot, other, PairedBy::kHost);
  if (flow.peer == other) port_.storage.expect(flow.connection_slot, local->storage_protocol);
}

void Pairing::on_stray_response(Slot responder, const wire::Packet& response) {
  FlowColdState& cold = flows_.cold(responder);
  const Flow& flow = flows_.flow(responder);
  const bool named =
      flow.paired() && response.udp_source_port == cold.udp_port && port_names_both(responder, flow.peer);
  if (named || cold.paired_by >= PairedBy::kHost || flow.key.is_dc()) return;
  // QPs that advance in step may stay ambiguous for ever, so the search is not made for every packet.
  const std::uint32_t attempt = cold.pairing_attempts++;
  if (attempt >= 32 && attempt % 64 != 0) return;

  const bool cnp = response.has(wire::Packet::kCnp);
  Match match = cnp ? find_slowed_flow(responder) : find_requester(responder, response.psn, response.udp_source_port);
  if (!cnp && !flow.paired()) {
    if (match.slot == kNoSlot) match = find_last_asker(responder, response);
    if (match.slot == kNoSlot) match = find_overtaken_requester(responder, response);
    if (match.slot == kNoSlot) check_addresses(responder, response.psn);
    // Kept for longer each time, so that any lead is outlasted.
    if (cold.earlier_answer == kNoPsn || std::has_single_bit(attempt)) cold.earlier_answer = response.psn;
  }
  if (match.slot != kNoSlot) pair(responder, match.slot, match.by);
}

// A connection may be tagged only one way, or cross a router. But where tenants share addresses, each keeps to its own.
bool Pairing::may_pair(Slot one, Slot other) const {
  const HostPair& hosts = *flows_.cold(one).hosts;
  return one != other && (flows_.flow(one).key.segment == flows_.flow(other).key.segment ||
                          !(hosts.has_tenants || hosts.reverse->has_tenants));
}

bool Pairing::port_names_both(Slot flow, Slot other) const {
  const FlowColdState& cold = flows_.cold(flow);
  return ports_may_name_qps(*cold.hosts) && ports_may_name_qps(*cold.hosts->reverse) &&
         cold.udp_port == wire::udp_port_for(flows_.flow(flow).key.qp, flows_.flow(other).key.qp);
}

// It may have sent this PSN, if only before the capture began or in one of its gaps.
bool Pairing::may_have_sent(Slot slot, std::uint32_t psn) const {
  const Flow& flow = flows_.flow(slot);
  const FlowColdState& cold = flows_.cold(slot);
  if (!flow.has_requested() || elapsed(flow.request_time, port_.timeline.now) > kRivalsFade) return false;
  const bool unseen_beyond = cold.request_holes || cold.counts.uncaptured > 0 || cold.hosts->sprays ||
                             port_.timeline.missed_frames_since(flow.request_time);
  const std::int32_t ahead = wire::psn_diff(psn, flow.next_psn);
  return ahead >= -kPsnWindow / (cold.hosts->sprays ? 1 : 4) && ahead < (unseen_beyond ? kMostLead : 0);
}

bool Pairing::has_sent(Slot slot, std::uint32_t psn) const {
  return may_have_sent(slot, psn) && wire::psn_before(psn, flows_.flow(slot).next_psn) &&
         !flows_.cold(slot).is_before_start(psn);
}

Pairing::Match Pairing::find_requester(Slot responder, std::uint32_t psn, std::uint16_t udp_port) const {
  const HostPair& hosts = requesting_hosts(responder);
  Candidates fitting;
  const auto consider = [&](Slot other) {
    if (may_pair(responder, other) && may_have_sent(other, psn)) fitting.add(other);
  };
  const auto if_sent = [&](Slot other, PairedBy by) {
    return other != kNoSlot && may_pair(responder, other) && has_sent(other, psn) ? Match{other, by} : Match{};
  };

  if (!hosts.sprays) {
    Candidates named;
    unsigned on_port = 0;
    const bool whole = unpaired_.visit_port(hosts, udp_port, [&](Slot other) {
      on_port += may_pair(responder, other);
      consider(other);
      if (fitting.last == other &&
          udp_port == wire::udp_port_for(flows_.flow(responder).key.qp, flows_.flow(other).key.qp))
        named.add(other);
    });
    if (named.count == 1 && ports_may_name_qps(hosts)) return {named.last, PairedBy::kUdpPort};
    if (whole && fitting.count > 0)
      return if_sent(fitting.sole(), on_port == 1 && udp_port != 0 ? PairedBy::kUdpPort : PairedBy::kAcks);
    // These hosts use one port both ways, so the requester has not been seen yet. Only RoCEv1 has none to go by.
    if (whole && hosts.ports_name_qps) {
      const bool all = unpaired_.visit_requesters(hosts, [&](Slot other) {
        if (udp_port == 0 || flows_.cold(other).udp_port == 0) consider(other);
      });
      return all ? if_sent(fitting.sole(), PairedBy::kAcks) : Match{};
    }
  }
  fitting = {};
  if (unpaired_.visit_requesters(hosts, consider)) return if_sent(fitting.sole(), PairedBy::kAcks);
  // Among sprayed packets, a rival's request for this PSN may simply not have come yet.
  return hosts.sprays ? Match{} : if_sent(unpaired_.sole_requester(hosts, psn), PairedBy::kAcks);
}

// Where rivals fit only by what they may have sent before the capture began, an answer to a flow's very last request
// is for that flow: at once if the rivals are far ahead, and otherwise when the next answer agrees.
Pairing::Match Pairing::find_last_asker(Slot responder, const wire::Packet& response) {
  const HostPair& hosts = requesting_hosts(responder);
  Candidates senders;
  bool close_rival = false;
  bool rival_on_port = false;
  const bool whole = unpaired_.visit_requesters(hosts, [&](Slot other) {
    if (!may_pair(responder, other) || !may_have_sent(other, response.psn)) return;
    const FlowColdState& rival = flows_.cold(other);
    if (!rival.is_before_start(response.psn)) return senders.add(other);
    rival_on_port |= rival.udp_port == response.udp_source_port;
    close_rival |= wire::psn_diff(rival.first_psn, response.psn) <= kUsualFlight;
  });
  const Slot asker = senders.sole();
  const Slot likeliest = std::exchange(flows_.cold(responder).likeliest_peer, kNoSlot);
  if (!whole || asker == kNoSlot || hosts.ports_name_qps || hosts.sprays ||
      flows_.flow(asker).next_psn != wire::psn_add(response.psn, 1) ||
      (rival_on_port && flows_.cold(asker).udp_port != response.udp_source_port)) {
    return {};
  }
  flows_.cold(responder).likeliest_peer = asker;
  const bool confirmed = likeliest == asker && flows_.flow(responder).response_psn != response.psn;
  return confirmed || !close_rival ? Match{asker, PairedBy::kAcks} : Match{};
}

// A capture may show every answer before its request. Then only an earlier answer has found its request by now.
Pairing::Match Pairing::find_overtaken_requester(Slot responder, const wire::Packet& response) const {
  const std::uint32_t earlier = flows_.cold(responder).earlier_answer;
  const Match match = earlier == kNoPsn ? Match{} : find_requester(responder, earlier, response.udp_source_port);
  if (match.slot == kNoSlot) return {};
  const std::int32_t lead = wire::psn_diff(response.psn, flows_.flow(match.slot).next_psn);
  return lead >= 0 && lead < kMostLead ? match : Match{};
}

// A CNP has a port of its own, so only the other flow's port can tell.
Pairing::Match Pairing::find_slowed_flow(Slot notifier) const {
  Candidates named;
  unpaired_.visit_requesters(requesting_hosts(notifier), [&](Slot other) {
    if (may_pair(notifier, other) && port_names_both(other, notifier)) named.add(other);
  });
  return {named.sole(), PairedBy::kUdpPort};
}

// Old versions of ibdump write the same two LIDs on the packets of both directions.
void Pairing::check_addresses(Slot responder, std::uint32_t psn) {
  HostPair& hosts = *flows_.cold(responder).hosts;
  if (hosts.reverse->flows != 0 || flows_.cold(responder).encap != wire::Encap::kInfiniBand) return;
  unpaired_.visit_requesters(hosts,
                             [&](Slot other) { hosts.answers_itself |= other != responder && has_sent(other, psn); });
}

}  // namespace rocesniff::analysis
