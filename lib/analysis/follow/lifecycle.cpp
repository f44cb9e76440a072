#include "rocesniff/analysis/follow/lifecycle.h"

#include "rocesniff/analysis/follow/describe.h"
#include "rocesniff/analysis/follow/pairing.h"
#include "rocesniff/analysis/judge/review.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/headers.h"

namespace rocesniff::analysis {
namespace {

// Destroying a QP and connecting another takes about this long at the least.
constexpr Nanos kLeastTurnover = 5 * kMillisecond;
// No usual retry timer is as long.
constexpr Nanos kBeyondAnyTimer = 20 * kSecond;

Nanos last_heard(const Context& context, Slot slot) {
  const Flow* peer = context.peer(slot);
  return std::max(context.flow(slot).last_time, peer != nullptr ? peer->last_time : kNever);
}

void erase_flow(Context& context, Slot slot) {
  const Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  context.series.release(slot);
  context.unpaired.remove(slot);
  if (detail.port_counted) {
    --detail.way->sending_qps;
    detail.way->qps_on_first_port -= detail.udp_port == detail.way->first_port;
  }
  context.paths.leave(flow.key.src, flow.key.dst);
  context.flows.erase(slot);
  context.flow_share.give_back();
}

void meet_first_packet(Context& context, Slot slot, const wire::Frame& frame, const wire::Packet& packet) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  Detail& detail = context.detail(slot);
  const bool cnp = packet.has(wire::Packet::kCnp);
  // A CNP says nothing of its connection: it has a transport, a port and a class of its own.
  if (!cnp) {
    detail.transport = info.transport;
    detail.udp_port = packet.udp_source_port;
  }
  detail.began_with_answer = cnp || info.is_response();
  detail.dc = packet.has(wire::Packet::kDc);
  detail.encap = packet.encap;
  detail.direction = packet.direction;
  detail.traffic_class = packet.traffic_class;
  if (packet.has(wire::Packet::kHasVlan)) detail.vlan_tci = packet.vlan_tci;
  context.flow(slot).request_ip_id = context.flow(slot).response_ip_id = packet.ip_id;
  detail.older_mark = detail.newer_mark = {context.now, 0};
  if (info.transport == wire::Transport::kUd) {
    const auto parsed = wire::parse_headers(wire::transport_bytes(frame, packet));
    if (parsed && parsed->has(wire::header::kDeth)) detail.source_qp = parsed->deth.source_qp;
  }
  context.series.admit(slot, context.now);
  if (context.flow(slot).paired()) return;
  context.tag_flags |= Tag::kFirst;
  if (is_connected(detail.transport)) introduce(context, slot);
}

bool request_starts_anew(const Context& context, Slot slot, const wire::Packet& packet, Nanos silence) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  const Flow* peer = context.peer(slot);
  const std::int32_t ahead = wire::psn_diff(packet.psn, flow.next_psn);
  const bool new_port = detail.udp_port != 0 && packet.udp_source_port != detail.udp_port;
  if (!flow.has(Flow::kRequests)) return new_port && flow.has(Flow::kResponded) && detail.way->ports_name_qps;
  if (ahead == 0 || (detail.reads && detail.reads->open && ahead > 0 && ahead < kPsnWindow)) return false;
  if (ahead > 0 && ahead < 1024 && packet.psn != 0) return false;
  // A sender may change its port to try another path, but then it resends what is outstanding.
  const bool answers_seen = peer != nullptr && peer->has(Flow::kResponded);
  const bool may_be_resend = flow.outstanding().contains(packet.psn);
  if (new_port && (!may_be_resend || !answers_seen)) return true;
  if (std::abs(ahead) > kPsnWindow) {
    return packet.psn == 0 || (!context.blind_since(flow.last_time) && detail.counts.uncaptured == 0);
  }
  if (ahead > 0 || !wire::opcode_info(packet.opcode).starts_message()) return false;
  if (detail.transport == wire::Transport::kUc) return true;
  if (detail.past_start || wire::psn_before(detail.first_psn, packet.psn)) return false;
  // Back to the very start: a timeout too, unless the sender has shown that it got the answers.
  if (silence >= kBeyondAnyTimer) return true;
  if (!answers_seen || may_be_resend || (detail.recovery && detail.recovery->nak)) return false;
  const std::uint64_t messages = detail.counts.messages + flow.messages + (detail.reads ? detail.reads->count : 0);
  const bool got_answers = peer->latency.samples >= 3 || (flow.outstanding().empty() && messages >= 3);
  return got_answers && static_cast<double>(silence) >= context.limits().nak_patience;
}

}  // namespace

Slot open_flow(Context& context, const FlowKey& key, Slot spared) {
  while (!context.flow_share.take()) {
    if (!evict_one(context, spared)) return kNoSlot;
  }
  const Slot slot = context.flows.insert(key);
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  flow.home = slot;
  flow.last_time = detail.first_time = context.now;
  flow.request_time = flow.response_time = kNever;
  flow.review_at = context.now + kShortReview;
  detail.id = ++context.last_id;
  std::tie(detail.way, detail.back) = context.paths.enter(key.src, key.dst);
  return slot;
}

Slot flow_for(Context& context, const wire::Frame& frame, const wire::Packet& packet) {
  const FlowKey key = key_of(packet);
  Slot slot = context.flows.find(key);
  if (slot == kNoSlot) slot = open_flow(context, key);
  if (slot != kNoSlot && context.flow(slot).packets == 0) meet_first_packet(context, slot, frame, packet);
  return slot;
}

void end_connection(Context& context, Slot slot, ConnectionState state) {
  const Slot home = context.flow(slot).home;
  const Slot other = context.flow(home).peer;
  judge_finally(context, home);
  if (other != kNoSlot) judge_finally(context, other);
  if (context.ended && heads_connection(context, home)) {
    Connection connection = describe(context, home);
    if (connection.state == ConnectionState::kOpen) connection.state = state;
    context.ended->add(connection);
  }
  erase_flow(context, home);
  if (other != kNoSlot) erase_flow(context, other);
}

bool evict_one(Context& context, Slot spared) {
  constexpr int kSample = 8;
  Slot victim = kNoSlot;
  Nanos oldest = 0;
  int sampled = 0;
  for (Slot tried = 0; tried < context.flows.end() && sampled < kSample; ++tried) {
    const Slot slot = context.eviction_hand = (context.eviction_hand + 1) % context.flows.end();
    if (!context.flow(slot).in_use() || (spared != kNoSlot && context.flow(slot).home == context.flow(spared).home))
      continue;
    ++sampled;
    // One that is waiting out a retry timer looks idle, and is the last that should go.
    const Nanos time = last_heard(context, slot) + (context.flow(slot).has(Flow::kWatched) ? kBeyondAnyTimer : 0);
    if (victim == kNoSlot || time < oldest) {
      victim = slot;
      oldest = time;
    }
  }
  if (victim == kNoSlot) return false;
  context.totals.evictions += context.flow(victim).paired() ? 2 : 1;
  end_connection(context, victim, ConnectionState::kEvicted);
  return true;
}

bool starts_new_connection(Context& context, Slot slot, const wire::Packet& packet) {
  const Flow& flow = context.flow(slot);
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  const Nanos silence = elapsed(last_heard(context, slot), context.now);
  if (silence < kLeastTurnover || flow.packets == 0 || !is_connected(info.transport)) return false;
  if (info.is_request()) return request_starts_anew(context, slot, packet, silence);
  // An answer that is not for the QP that it was paired with, and is for another.
  return flow.paired() && !context.blind_since(flow.last_time) && find_requester(context, slot, packet).slot != kNoSlot;
}

}  // namespace rocesniff::analysis
