#include "rocesniff/analysis/follow/batch.h"

#include <array>

#include "rocesniff/analysis/follow/cm.h"
#include "rocesniff/analysis/follow/lifecycle.h"
#include "rocesniff/analysis/follow/requests.h"
#include "rocesniff/analysis/follow/responses.h"
#include "rocesniff/analysis/judge/congestion.h"
#include "rocesniff/analysis/judge/integrity.h"
#include "rocesniff/analysis/judge/review.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {
namespace {

using wire::Operation;
using wire::Packet;

constexpr std::size_t kChunk = 256;
// How many packets ahead a flow is fetched, and the peer that a response will need.
constexpr std::size_t kFlowLead = 16;
constexpr std::size_t kPeerLead = 6;
// A table this small stays in the cache by itself.
constexpr std::size_t kFlowsInCache = 1024;
constexpr std::uint64_t kHousekeepingMask = 1023;
constexpr std::uint16_t kUnusualFlags =
    Packet::kCongested | Packet::kCnp | Packet::kMad | Packet::kTooShort | Packet::kDc;

[[gnu::always_inline]] inline void count_on_flow(const Context& context, Flow& flow, const wire::Frame& frame,
                                                 const Packet& packet) {
  ++flow.packets;
  flow.bytes += frame.wire_length;
  flow.last_time = context.now;
  if (!flow.has(Flow::kGoodIcrc) && packet.icrc == wire::Icrc::kGood) flow.set(Flow::kGoodIcrc);
}

// A SEND or WRITE in order, a READ response in order, or an ACK for something outstanding. False for all else.
[[gnu::always_inline]] inline bool follow_usual(Context& context, Slot slot, Flow& flow, const Packet& packet) {
  const wire::OpcodeInfo info = wire::opcode_info(packet.opcode);
  if (info.operation == Operation::kWrite || info.operation == Operation::kSend) [[likely]] {
    if (packet.psn != flow.next_psn || !flow.has(Flow::kInStep)) return false;
    accept_request(context, slot, flow, packet, info);
    return true;
  }
  if (!info.is_response() || !flow.paired() || !wire::is_ack(packet.syndrome)) return false;
  Flow& requester = context.flow(flow.peer);
  if (!requester.has(Flow::kRequests) || !requester.outstanding().contains(packet.psn)) return false;
  if (info.operation == Operation::kReadResponse) {
    if (packet.psn != flow.next_response || !flow.has(Flow::kReadResponses)) return false;
    accept_read_response(context, slot, flow, packet, info);
  }
  acknowledge(context, flow, requester, packet.psn);
  remember_response(context, flow, packet);
  return true;
}

bool follows_on(const Context& context, Slot slot, const Packet& packet) {
  const Flow& flow = context.flow(slot);
  if (wire::opcode_info(packet.opcode).is_request()) return flow.has(Flow::kRequests) && packet.psn == flow.next_psn;
  return flow.paired() && context.flow(flow.peer).outstanding().contains(packet.psn);
}

void follow_transport(Context& context, Slot slot, const Packet& packet) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  if (packet.has(Packet::kCnp)) return note_cnp(context, slot, packet);
  if (!info.known() || packet.has(Packet::kMad | Packet::kTooShort | Packet::kDc)) return;
  if (info.transport == wire::Transport::kUd) return count_stray_data(context, slot, packet);
  if (!is_connected(info.transport) || follow_usual(context, slot, context.flow(slot), packet)) return;
  if (info.is_request()) {
    follow_request(context, slot, packet);
  } else {
    follow_response(context, slot, packet);
  }
}

// Returns the slot for the packet's tag.
[[gnu::noinline]] Slot follow_unusual(Context& context, Slot slot, const wire::Frame& frame, const Packet& packet) {
  if (slot == kNoSlot || !context.flow(slot).carries(packet) || context.flow(slot).packets == 0)
    slot = flow_for(context, frame, packet);
  const bool sound = packet.icrc != wire::Icrc::kBad || (slot != kNoSlot && !context.flow(slot).has(Flow::kGoodIcrc));
  if (slot != kNoSlot && sound && !follows_on(context, slot, packet) && starts_new_connection(context, slot, packet)) {
    end_connection(context, slot);
    slot = flow_for(context, frame, packet);
  }
  if (packet.has(Packet::kMad)) context.tag_flags |= Tag::kNotable;
  if (slot == kNoSlot) {
    ++context.totals.untracked_packets;
    return kNoSlot;
  }

  Flow& flow = context.flow(slot);
  if (context.now >= flow.review_at) review(context, slot);
  if ((flow.packets & kHousekeepingMask) == kHousekeepingMask) {
    keep_psns_close(context, slot);
    context.series.offer(slot, SeriesTable::Claim::kNone, context.now);
  }
  if (flow.packets == 0) flow.set(Flow::kUnreviewed);
  const bool trusted = packet.icrc != wire::Icrc::kBad || note_bad_icrc(context, slot, packet);
  if (packet.has(Packet::kCongested)) note_mark(context, slot, packet);
  if (flow.has(Flow::kCongested)) measure_rate(context, slot, frame, packet);
  // A damaged packet's PSN is believed only where it is the one expected.
  if (trusted || packet.has(Packet::kCnp) || (follows_on(context, slot, packet) && wire::is_ack(packet.syndrome))) {
    follow_transport(context, slot, packet);
  }
  count_on_flow(context, flow, frame, packet);
  if (!packet.has(Packet::kMad) || !trusted) return flow.home;
  const Slot home = flow.home;
  const std::uint8_t own_flags = std::exchange(context.tag_flags, Tag::kNotable);
  const Slot connection = follow_cm(context, frame, packet);
  if ((context.tag_flags & Tag::kHandshake) != 0) return connection;
  context.tag_flags = own_flags;
  return home;
}

[[gnu::always_inline]] inline Tag follow_frame(Context& context, Slot slot, const wire::Frame& frame,
                                               const Packet& packet, Nanos shift) {
  ++context.totals.frames;
  context.now = std::clamp(frame.time, -kTimeLimit / 2, kTimeLimit) + shift;
  if (packet.kind != wire::FrameKind::kPacket) [[unlikely]] {
    context.tally.add_other(packet);
    return {};
  }
  context.tally.add_packet(frame, packet, context.now);
  if (slot != kNoSlot) [[likely]] {
    Flow& flow = context.flow(slot);
    const bool usual = flow.carries(packet) && !packet.has(kUnusualFlags) && packet.icrc != wire::Icrc::kBad &&
                       context.now < flow.review_at && !flow.has(Flow::kCongested) &&
                       ((flow.packets + 1) & kHousekeepingMask) > 1;
    if (usual && follow_usual(context, slot, flow, packet)) [[likely]] {
      count_on_flow(context, flow, frame, packet);
      return {flow.home, 0};
    }
  }
  context.tag_flags = 0;
  const Slot home = follow_unusual(context, slot, frame, packet);
  return {home, context.tag_flags};
}

void prefetch_flow(const Context& context, Slot slot, const Packet& packet) {
  if (slot == kNoSlot) return;
  const Flow& flow = context.flow(slot);
  __builtin_prefetch(&flow.key, 1);
  __builtin_prefetch(&flow.last_time, 1);
  if (wire::opcode_info(packet.opcode).is_response()) __builtin_prefetch(&flow.response_time, 1);
}

void prefetch_peer(const Context& context, Slot slot, const Packet& packet) {
  if (slot == kNoSlot || !wire::opcode_info(packet.opcode).is_response()) return;
  if (const Flow* peer = context.peer(slot)) __builtin_prefetch(&peer->last_time, 1);
}

// With a large table every step would wait for memory, so each is taken for many packets before the next: the index,
// then the flows, then their peers. A slot that was looked up ahead is only a guess, which the packet path checks.
template <bool Prefetch>
void follow_chunk(Context& context, const wire::Frame* frames, const Packet* packets, std::size_t count, Tag* tags,
                  Nanos shift) {
  std::array<std::uint32_t, kChunk> slots;
  for (std::size_t i = 0; i < count; ++i) {
    slots[i] = hash_flow(packets[i].src, packets[i].dst, packets[i].dest_qp);
    if (Prefetch) context.flows.prefetch_index(slots[i]);
  }
  for (std::size_t i = 0; i < count; ++i) {
    slots[i] = context.flows.guess(slots[i]);
    if (Prefetch && i < kFlowLead) prefetch_flow(context, slots[i], packets[i]);
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (Prefetch && i + kFlowLead < count) prefetch_flow(context, slots[i + kFlowLead], packets[i + kFlowLead]);
    if (Prefetch && i + kPeerLead < count) prefetch_peer(context, slots[i + kPeerLead], packets[i + kPeerLead]);
    tags[i] = follow_frame(context, slots[i], frames[i], packets[i], shift);
  }
}

}  // namespace

void follow_batch(Context& context, std::span<const wire::Frame> frames, std::span<const Packet> packets,
                  std::span<Tag> tags, Nanos shift) {
  for (std::size_t at = 0; at < frames.size(); at += kChunk) {
    const std::size_t count = std::min(kChunk, frames.size() - at);
    const auto follow = context.flows.size() > kFlowsInCache ? follow_chunk<true> : follow_chunk<false>;
    follow(context, &frames[at], &packets[at], count, &tags[at], shift);
  }
}

}  // namespace rocesniff::analysis
