#include "rocesniff/analysis/follow/cm.h"

#include "rocesniff/analysis/follow/lifecycle.h"
#include "rocesniff/analysis/follow/pairing.h"
#include "rocesniff/analysis/judge/connecting.h"
#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/service.h"

namespace rocesniff::analysis {
namespace {

using Stage = Handshake::Stage;

FlowKey from_client(const wire::Packet& packet, std::uint32_t number) { return {packet.src, packet.dst, number}; }
FlowKey from_server(const wire::Packet& packet, std::uint32_t number) { return {packet.dst, packet.src, number}; }

Slot home_of(const Context& context, const FlowKey& key) {
  const Slot slot = context.flows.find(key);
  return slot == kNoSlot ? kNoSlot : context.flow(slot).home;
}

void follow_cm_request(Context& context, const wire::Packet& packet, const wire::CmMessage& message) {
  const FlowKey key = from_client(packet, message.local_id);
  const bool datagram = message.kind == wire::CmKind::kSidrReq;
  const std::uint32_t qp = datagram ? FlowKey::kNoQp : message.qp;
  Handshake* known = context.handshakes.by_id.find(key);
  // Communication IDs are used again, so a finished handshake is no reason to take this for a repeat.
  if (known != nullptr && known->client_qp == qp && known->service_id == message.service_id) {
    if (known->stage == Stage::kRequested) return note_repeat(context, key, *known);
    if (known->stage < Stage::kConfirmed || elapsed(known->last_time, context.now) < kMillisecond) return;
  }
  const wire::Service service = wire::service_of(message);
  context.handshakes.by_id.add(key) = {
      .first_time = context.now,
      .last_time = context.now,
      .first_frame = context.frame(),
      .service_id = message.service_id,
      .service = {service.port.value_or(0), service.name},
      .client_qp = qp,
      .mtu = static_cast<std::uint16_t>(wire::mtu_bytes(message.mtu_code)),
      .transport = message.transport == 1 ? wire::Transport::kUc : wire::Transport::kRc,
      .direction = packet.direction};
}

// A flow from before the handshake belongs to an earlier connection with the same QP number.
void clear_the_way(Context& context, const FlowKey& key, Nanos since) {
  const Slot slot = context.flows.find(key);
  if (slot != kNoSlot && (context.detail(slot).first_time < since || context.detail(slot).paired_by == PairedBy::kCm)) {
    end_connection(context, slot);
  }
}

Slot connect(Context& context, const FlowKey& ends, const Handshake& handshake) {
  const FlowKey there{ends.src, ends.dst, handshake.server_qp};
  const FlowKey back{ends.dst, ends.src, handshake.client_qp};
  if (there == back) return kNoSlot;
  clear_the_way(context, there, handshake.first_time);
  clear_the_way(context, back, handshake.first_time);
  Slot client = context.flows.find(there);
  if (client == kNoSlot) client = open_flow(context, there);
  if (client == kNoSlot) return kNoSlot;
  Slot server = context.flows.find(back);
  if (server == kNoSlot) server = open_flow(context, back, client);
  if (server == kNoSlot) return kNoSlot;
  for (const Slot half : {client, server}) {
    Detail& detail = context.detail(half);
    detail.first_time = handshake.first_time;
    detail.service = handshake.service;
    detail.mtu = handshake.mtu;
    detail.transport = handshake.transport;
    detail.active_side = half == client;
  }
  pair_flows(context, client, server, PairedBy::kCm);
  context.tag_flags |= Tag::kFirst;
  return context.flow(client).home;
}

Slot follow_cm_reply(Context& context, const wire::Packet& packet, const wire::CmMessage& message) {
  const FlowKey key = from_server(packet, message.remote_id);
  Handshake* handshake = context.handshakes.by_id.find(key);
  if (handshake == nullptr) return kNoSlot;
  if (handshake->stage >= Stage::kReplied) {
    if (handshake->stage == Stage::kReplied) note_repeat(context, key, *handshake);
    return home_of(context, {key.src, key.dst, handshake->server_qp});
  }
  note_progress(context, key, *handshake, Stage::kReplied);
  handshake->server_qp = message.qp;
  return connect(context, key, *handshake);
}

Slot follow_cm_confirmation(Context& context, const wire::Packet& packet, const wire::CmMessage& message) {
  const FlowKey key = from_client(packet, message.local_id);
  Handshake* handshake = context.handshakes.by_id.find(key);
  if (handshake == nullptr || handshake->stage != Stage::kReplied) return kNoSlot;
  note_progress(context, key, *handshake, Stage::kConfirmed);
  return home_of(context, {key.src, key.dst, handshake->server_qp});
}

Slot close_connection(Context& context, const FlowKey& key, bool judge_loop) {
  const Slot slot = context.flows.find(key);
  if (slot == kNoSlot) return kNoSlot;
  if (judge_loop && context.detail(slot).state != ConnectionState::kClosed) note_disconnect(context, slot);
  for (const Slot half : {slot, context.flow(slot).peer}) {
    if (half != kNoSlot && context.detail(half).state == ConnectionState::kOpen)
      context.detail(half).state = ConnectionState::kClosed;
  }
  return context.flow(slot).home;
}

Slot follow_cm_rejection(Context& context, const wire::Packet& packet, const wire::CmMessage& message) {
  const bool datagram = message.kind == wire::CmKind::kSidrRep;
  FlowKey key = from_server(packet, datagram ? message.local_id : message.remote_id);
  Handshake* handshake = context.handshakes.by_id.find(key);
  bool by_client = false;
  if (handshake == nullptr && !datagram) {
    handshake = context.handshakes.by_id.find(from_client(packet, message.local_id));
    by_client = handshake != nullptr || message.answers != 0;
    if (by_client) key = from_client(packet, message.local_id);
  }
  Handshake unseen{.first_time = context.now};
  if (handshake == nullptr) handshake = &unseen;
  if (handshake->stage == Stage::kRejected) return kNoSlot;
  // A client that gives up, or is cancelled, says so with this reason.
  const bool withdrawn =
      by_client && (message.reject_reason == wire::kRejectTimeout || handshake->stage < Stage::kReplied);
  if (withdrawn) {
    handshake->stage = Stage::kRejected;
  } else {
    note_progress(context, key, *handshake, Stage::kRejected);
    note_rejection(context, key, *handshake, message, by_client);
  }
  return handshake->server_qp == FlowKey::kNoQp
             ? kNoSlot
             : close_connection(context, {key.src, key.dst, handshake->server_qp}, false);
}

void follow_cm_answer(Context& context, const FlowKey& key, Stage stage) {
  Handshake* handshake = context.handshakes.by_id.find(key);
  if (handshake != nullptr && handshake->stage == Stage::kRequested) note_progress(context, key, *handshake, stage);
}

}  // namespace

Slot follow_cm(Context& context, const wire::Frame& frame, const wire::Packet& packet) {
  const std::optional<wire::CmMessage> message = wire::parse_cm(wire::payload_bytes(frame, packet));
  if (!message) return kNoSlot;
  context.tag_flags |= Tag::kHandshake;
  switch (message->kind) {
    case wire::CmKind::kReq:
    case wire::CmKind::kSidrReq: follow_cm_request(context, packet, *message); break;
    case wire::CmKind::kRep: return follow_cm_reply(context, packet, *message);
    case wire::CmKind::kRtu: return follow_cm_confirmation(context, packet, *message);
    case wire::CmKind::kRej: return follow_cm_rejection(context, packet, *message);
    case wire::CmKind::kDreq: return close_connection(context, from_client(packet, message->qp), true);
    case wire::CmKind::kMra:
      follow_cm_answer(context, from_server(packet, message->remote_id), Stage::kAcknowledged);
      break;
    case wire::CmKind::kSidrRep:
      if (message->sidr_status != 0) return follow_cm_rejection(context, packet, *message);
      follow_cm_answer(context, from_server(packet, message->local_id), Stage::kConfirmed);
      break;
    case wire::CmKind::kDrep: break;
  }
  return kNoSlot;
}

}  // namespace rocesniff::analysis
