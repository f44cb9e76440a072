#include "rocesniff/analysis/follow/pairing.h"

#include <algorithm>
#include <bit>

#include "rocesniff/analysis/follow/describe.h"
#include "rocesniff/wire/source_port.h"

namespace rocesniff::analysis {
namespace {

// An answer comes soon after its request, so a flow that has been silent this long is no rival for it.
constexpr Nanos kRivalsFade = 10 * kSecond;
// How far a capture may show answers ahead of their requests.
constexpr std::int32_t kMostLead = 1024;
// So many packets are seldom on their way at once.
constexpr std::int32_t kUsualFlight = 256;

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

// Where a library gives every QP one port, some two QP numbers are bound to yield it by chance.
bool port_is_fixed(const Way& way) { return way.sending_qps >= 8 && way.qps_on_first_port == way.sending_qps; }

bool port_names_both(const Context& context, Slot flow, Slot other) {
  return !port_is_fixed(*context.detail(flow).way) && !port_is_fixed(*context.detail(flow).back) &&
         context.detail(flow).udp_port == wire::udp_port_for(context.flow(flow).key.qp, context.flow(other).key.qp);
}

// It may have sent this PSN, if only before the capture began or in one of its gaps.
bool may_have_sent(const Context& context, Slot slot, std::uint32_t psn) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  if (!flow.has(Flow::kRequests) || elapsed(flow.request_time, context.now) > kRivalsFade) return false;
  const bool unseen_beyond =
      !detail.request_holes.empty() || detail.counts.uncaptured > 0 || context.blind_since(flow.request_time);
  const std::int32_t ahead = wire::psn_diff(psn, flow.next_psn);
  return ahead >= -kPsnWindow / 4 && ahead < (unseen_beyond ? kMostLead : 0);
}

bool has_sent(const Context& context, Slot slot, std::uint32_t psn) {
  const Detail& detail = context.detail(slot);
  return may_have_sent(context, slot, psn) && wire::psn_before(psn, context.flow(slot).next_psn) &&
         (detail.past_start || !wire::psn_before(psn, detail.first_psn));
}

void unpair(Context& context, Slot slot) {
  for (const Slot half : {context.flow(slot).peer, slot}) {
    Flow& flow = context.flow(half);
    flow.peer = kNoSlot;
    flow.home = half;
    context.detail(half).paired_by = PairedBy::kNone;
    context.unpaired.add(half);
    if (flow.has(Flow::kRequests)) context.unpaired.add_requester(half);
  }
}

// A CNP has a port of its own, so only the other flow's port can tell.
Slot find_slowed_flow(const Context& context, Slot slot) {
  Candidates named;
  context.unpaired.visit_requesters(context.detail(slot).back, [&](Slot other) {
    if (other != slot && port_names_both(context, other, slot)) named.add(other);
  });
  return named.sole();
}

// Where rivals fit only by what they may have sent before the capture began, an answer to a flow's very last request
// is for that flow: at once if the rivals are far ahead, and otherwise when the next answer agrees.
Match find_last_asker(Context& context, Slot responder, const wire::Packet& response) {
  Detail& detail = context.detail(responder);
  Candidates senders;
  bool close_rival = false;
  bool rival_on_port = false;
  const bool whole = context.unpaired.visit_requesters(detail.back, [&](Slot other) {
    if (other == responder || !may_have_sent(context, other, response.psn)) return;
    const std::int32_t before_start = wire::psn_diff(context.detail(other).first_psn, response.psn);
    if (context.detail(other).past_start || before_start <= 0) return senders.add(other);
    rival_on_port |= context.detail(other).udp_port == response.udp_source_port;
    close_rival |= before_start <= kUsualFlight;
  });
  const Slot asker = senders.sole();
  const Slot favourite = std::exchange(detail.favourite, kNoSlot);
  if (!whole || asker == kNoSlot || detail.back->ports_name_qps ||
      context.flow(asker).next_psn != wire::psn_add(response.psn, 1)) {
    return {};
  }
  if (rival_on_port && context.detail(asker).udp_port != response.udp_source_port) return {};
  detail.favourite = asker;
  const bool confirmed = favourite == asker && context.flow(responder).response_psn != response.psn;
  return confirmed || !close_rival ? Match{asker, PairedBy::kAcks} : Match{};
}

// A capture may show every answer before its request. Then only an earlier answer has found its request by now.
Match find_overtaken_requester(const Context& context, Slot responder, wire::Packet response) {
  const std::uint32_t latest = std::exchange(response.psn, context.detail(responder).earlier_answer);
  if (response.psn == kNoPsn) return {};
  const Match match = find_requester(context, responder, response);
  if (match.slot == kNoSlot) return {};
  const std::int32_t lead = wire::psn_diff(latest, context.flow(match.slot).next_psn);
  return lead >= 0 && lead < kMostLead ? match : Match{};
}

}  // namespace

void pair_flows(Context& context, Slot one, Slot other, PairedBy by) {
  for (const Slot half : {one, other}) {
    if (context.flow(half).paired()) unpair(context, half);
  }
  if (context.detail(other).id < context.detail(one).id) std::swap(one, other);
  for (const auto& [half, peer] : {std::pair(one, other), std::pair(other, one)}) {
    context.unpaired.remove(half);
    context.flow(half).peer = peer;
    context.flow(half).home = one;
    context.detail(half).paired_by = by;
  }
  Detail& older = context.detail(one);
  Detail& newer = context.detail(other);
  older.mtu = newer.mtu = std::max(older.mtu, newer.mtu);
  if (older.began_with_answer && !newer.began_with_answer) older.transport = newer.transport;
  if (port_names_both(context, one, other) && port_names_both(context, other, one)) {
    older.way->ports_name_qps = older.back->ports_name_qps = true;
  }
  if (const std::uint32_t kinds = older.reported | newer.reported; kinds != 0) {
    context.book.merge_connections(kinds, newer.id, reference_to(context, one));
  }
}

void introduce(Context& context, Slot slot) {
  pair_by_host(context, slot);
  if (!context.flow(slot).paired()) {
    const Detail& detail = context.detail(slot);
    Candidates named;
    if (!port_is_fixed(*detail.back)) {
      context.unpaired.visit_port(detail.back, detail.udp_port, [&](Slot other) {
        if (port_names_both(context, slot, other)) named.add(other);
      });
    }
    if (named.sole() == kNoSlot) return context.unpaired.add(slot);
    pair_flows(context, slot, named.sole(), PairedBy::kUdpPort);
  }
  context.tag_flags &= ~Tag::kFirst;
}

void pair_by_host(Context& context, Slot slot) {
  if (context.host_qps.empty()) return;
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  // Only a packet that comes in names the local QP.
  if (detail.paired_by >= PairedBy::kHost || detail.direction == wire::Direction::kTx ||
      !is_connected(detail.transport))
    return;
  const auto local = std::partition_point(context.host_qps.begin(), context.host_qps.end(),
                                          [&](const HostQp& qp) { return qp.local_qp < flow.key.qp; });
  if (local == context.host_qps.end() || local->local_qp != flow.key.qp) return;
  const Slot other = context.flows.find({flow.key.dst, flow.key.src, local->remote_qp});
  if (other == kNoSlot || other == slot || context.detail(other).paired_by >= PairedBy::kHost) return;
  // With no direction, the numbers may be the other host's: enough to pair, but not to overrule.
  const bool taken = (flow.paired() && flow.peer != other) || (context.flow(other).paired() && flow.peer != other);
  if (!taken || detail.direction == wire::Direction::kRx) pair_flows(context, slot, other, PairedBy::kHost);
}

Match find_requester(const Context& context, Slot responder, const wire::Packet& response) {
  const Way* back = context.detail(responder).back;
  const std::uint16_t port = response.udp_source_port;
  Candidates named;
  Candidates fitting;
  unsigned on_port = 0;
  const auto consider = [&](Slot other) {
    if (other != responder && may_have_sent(context, other, response.psn)) fitting.add(other);
  };
  const bool whole = context.unpaired.visit_port(back, port, [&](Slot other) {
    ++on_port;
    consider(other);
    if (fitting.last == other && port == wire::udp_port_for(response.dest_qp, context.flow(other).key.qp))
      named.add(other);
  });
  const auto if_sent = [&](Slot other, PairedBy by) {
    return other != kNoSlot && other != responder && has_sent(context, other, response.psn) ? Match{other, by}
                                                                                            : Match{};
  };
  if (named.count == 1 && !port_is_fixed(*back)) return {named.last, PairedBy::kUdpPort};
  if (whole && fitting.count > 0)
    return if_sent(fitting.sole(), on_port == 1 && port != 0 ? PairedBy::kUdpPort : PairedBy::kAcks);
  // These hosts use one port both ways, so the requester has not been seen yet.
  if (whole && back->ports_name_qps) {
    // RoCEv1 has no port to go by.
    const bool all = context.unpaired.visit_requesters(back, [&](Slot other) {
      if (port == 0 || context.detail(other).udp_port == 0) consider(other);
    });
    return all ? if_sent(fitting.sole(), PairedBy::kAcks) : Match{};
  }

  fitting = {};
  if (context.unpaired.visit_requesters(back, consider)) return if_sent(fitting.sole(), PairedBy::kAcks);
  return if_sent(context.unpaired.sole_requester(back, response.psn), PairedBy::kAcks);
}

void pair_by_response(Context& context, Slot responder, const wire::Packet& response) {
  Detail& detail = context.detail(responder);
  const bool named = context.flow(responder).paired() && response.udp_source_port == detail.udp_port &&
                     port_names_both(context, responder, context.flow(responder).peer);
  if (named || detail.paired_by >= PairedBy::kHost) return;
  // QPs that advance in step may stay ambiguous for ever, so the search is not made for every packet.
  const std::uint32_t attempt = detail.pairing_attempts++;
  if (attempt >= 32 && attempt % 64 != 0) return;
  const bool cnp = response.has(wire::Packet::kCnp);
  Match match = cnp ? Match{find_slowed_flow(context, responder), PairedBy::kUdpPort}
                    : find_requester(context, responder, response);
  if (!cnp && !context.flow(responder).paired()) {
    if (match.slot == kNoSlot) match = find_last_asker(context, responder, response);
    if (match.slot == kNoSlot) match = find_overtaken_requester(context, responder, response);
    // Kept for longer each time, so that any lead is outlasted.
    if (detail.earlier_answer == kNoPsn || std::has_single_bit(attempt)) detail.earlier_answer = response.psn;
  }
  if (match.slot == kNoSlot) return;
  pair_flows(context, responder, match.slot, match.by);
  context.tag_flags &= ~Tag::kFirst;
}

}  // namespace rocesniff::analysis
