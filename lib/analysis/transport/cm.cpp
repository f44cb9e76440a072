#include "rocesniff/analysis/transport/cm.h"

#include "rocesniff/analysis/transport/requester.h"
#include "rocesniff/wire/service.h"

namespace rocesniff::analysis {
namespace {

// Linux repeats a CM message after seconds. One that comes again sooner than this is a mirror's copy.
constexpr Nanos kShortestCmTimer = kMillisecond;

FlowKey reversed(const FlowKey& path) { return {path.dst, path.src, FlowKey::kNoQp, path.segment}; }

Slot find_flow(const FlowTable& flows, const FlowKey& key) {
  const Slot exact = flows.find(key);
  if (exact != kNoSlot) return exact;
  return flows.find_in_any_segment(key, [&](Slot slot) { return !flows.cold(slot).hosts->has_tenants; });
}

}  // namespace

Tag CmTracker::on_message(const FlowKey& path, wire::Direction direction, const wire::CmMessage& message) {
  using enum wire::CmKind;
  using Stage = Handshake::Stage;
  switch (message.kind) {
    case kReq:
    case kSidrReq: return on_request(path, direction, message);
    case kMra: return advance(find(reversed(path), message.remote_id), Stage::kRequested, Stage::kAcknowledged);
    case kRep: return on_reply(path, message);
    case kRtu: return advance(find(path, message.local_id), Stage::kReplied, Stage::kConfirmed);
    case kRej: return on_rejection(path, message);
    case kSidrRep:
      if (message.sidr_status != 0) return on_rejection(path, message);
      return advance(find(reversed(path), message.local_id), Stage::kRequested, Stage::kConfirmed);
    case kDreq:
    case kDrep: return on_disconnect(path, message);
  }
  return tag_of(nullptr);
}

CmTracker::Handshake* CmTracker::find(const FlowKey& from_client, std::uint32_t id) {
  return handshakes_.find({from_client.src, from_client.dst, id, from_client.segment});
}

Tag CmTracker::tag_of(const Handshake* handshake) const {
  Tag tag{.flags = Tag::kNotable | Tag::kHandshake};
  if (handshake == nullptr) return tag;
  tag.handshake = handshake->settings.handshake;
  const Slot slot = handshake->to_server.qp == FlowKey::kNoQp ? kNoSlot : find_flow(port_.flows, handshake->to_server);
  if (slot != kNoSlot) tag.slot = port_.flows.flow(slot).connection_slot;
  return tag;
}

Tag CmTracker::on_request(const FlowKey& path, wire::Direction direction, const wire::CmMessage& message) {
  const Nanos now = port_.timeline.now;
  const std::uint32_t qp = message.kind == wire::CmKind::kSidrReq ? FlowKey::kNoQp : message.qp;
  Handshake* known = find(path, message.local_id);
  // Communication IDs are used again, so a finished handshake is no reason to take this for a repeat.
  if (known != nullptr && known->to_server.segment == path.segment && known->to_client.qp == qp &&
      known->service_id == message.service_id &&
      (known->stage < Handshake::Stage::kConfirmed || elapsed(known->last_time, now) < kShortestCmTimer)) {
    if (known->stage == Handshake::Stage::kRequested) on_repeat(*known);
    return tag_of(known);
  }
  const wire::Service service = wire::service_of(message);
  last_number_ = last_number_ % Tag::kMostHandshakes + 1;
  Handshake& handshake = handshakes_.add({path.src, path.dst, message.local_id, path.segment});
  handshake = {.to_server = {path.src, path.dst, FlowKey::kNoQp, path.segment},
               .to_client = {path.dst, path.src, qp},
               .first_time = now,
               .last_time = now,
               .first_frame = port_.timeline.frame,
               .service_id = message.service_id,
               .settings = {{service.port.value_or(0), service.name},
                            last_number_,
                            message.ack_timeout,
                            message.retry_count,
                            message.rnr_retry_count},
               .mtu = static_cast<std::uint16_t>(wire::mtu_bytes(message.mtu_code)),
               .transport = message.transport == 1 ? wire::Transport::kUc : wire::Transport::kRc,
               .direction = direction};
  return tag_of(&handshake);
}

Tag CmTracker::on_reply(const FlowKey& path, const wire::CmMessage& message) {
  Handshake* handshake = find(reversed(path), message.remote_id);
  if (handshake == nullptr || handshake->stage >= Handshake::Stage::kReplied) {
    if (handshake != nullptr && handshake->stage == Handshake::Stage::kReplied) on_repeat(*handshake);
    return tag_of(handshake);
  }
  advance(handshake, handshake->stage, Handshake::Stage::kReplied);
  handshake->to_server.qp = message.qp;
  handshake->to_client.segment = path.segment;
  const bool connected = connect(*handshake, message.rnr_retry_count);
  Tag tag = tag_of(handshake);
  if (connected) tag.flags |= Tag::kFirst;
  return tag;
}

bool CmTracker::connect(const Handshake& handshake, std::uint8_t client_rnr_retries) {
  FlowTable& flows = port_.flows;
  if (handshake.to_server == handshake.to_client || handshake.to_client.qp == FlowKey::kNoQp) return false;
  for (const FlowKey& key : {handshake.to_server, handshake.to_client}) {
    // A flow from before the handshake belongs to an earlier connection with the same QP number.
    const Slot slot = flows.find(key);
    if (slot != kNoSlot && (flows.cold(slot).first_time < handshake.first_time || flows.cold(slot).cm))
      lifecycle_.end(slot);
  }
  Slot client = flows.find(handshake.to_server);
  if (client == kNoSlot) client = lifecycle_.open(handshake.to_server);
  if (client == kNoSlot) return false;
  Slot server = flows.find(handshake.to_client);
  if (server == kNoSlot) server = lifecycle_.open(handshake.to_client, client);
  if (server == kNoSlot) return false;

  for (const Slot half : {client, server}) {
    FlowColdState& cold = flows.cold(half);
    cold.first_time = handshake.first_time;
    cold.mtu = handshake.mtu;
    cold.transport = handshake.transport;
    cold.cm = handshake.settings;
  }
  // The RNR retry count in a message is the one that its receiver will use.
  flows.cold(client).cm->rnr_retries = client_rnr_retries;
  flows.cold(client).cm->is_client = true;
  pairing_.pair(client, server, PairedBy::kCm);
  return true;
}

Tag CmTracker::on_rejection(const FlowKey& path, const wire::CmMessage& message) {
  const bool datagram = message.kind == wire::CmKind::kSidrRep;
  Handshake* known = find(reversed(path), datagram ? message.local_id : message.remote_id);
  bool by_client = false;
  if (known == nullptr && !datagram) {
    known = find(path, message.local_id);
    by_client = known != nullptr || message.answers != 0;
  }
  const FlowKey from_client = by_client ? reversed(reversed(path)) : reversed(path);
  Handshake unseen{.to_server = from_client, .to_client = reversed(from_client), .first_time = port_.timeline.now};
  Handshake& handshake = known != nullptr ? *known : unseen;
  if (handshake.stage == Handshake::Stage::kRejected) return tag_of(known);

  // A client that gives up, or is cancelled, says so with this reason.
  const bool withdrawn =
      by_client && (message.reject_reason == wire::kRejectTimeout || handshake.stage < Handshake::Stage::kReplied);
  if (!withdrawn) {
    advance(&handshake, handshake.stage, Handshake::Stage::kRejected);
    HandshakeEvent event = event_of(handshake, HandshakeEvent::What::kRejected);
    event.server_waits = by_client;
    event.reject_reason = datagram ? std::uint16_t{message.sidr_status} : message.reject_reason;
    event.reason_name =
        datagram ? wire::sidr_status_name(message.sidr_status) : wire::reject_reason_name(message.reject_reason);
    if (event.service.name == "nvme-of") event.nvme_status = wire::nvme_reject_name(message);
    port_.listeners.emit(&Listener::on_handshake, event);
  }
  handshake.stage = Handshake::Stage::kRejected;
  const Tag tag = tag_of(known);
  if (tag.slot != kNoSlot) close(tag.slot);
  return tag;
}

Tag CmTracker::on_disconnect(const FlowKey& path, const wire::CmMessage& message) {
  Handshake* handshake = find(path, message.local_id);
  if (handshake == nullptr) handshake = find(reversed(path), message.remote_id);
  Tag tag = tag_of(handshake);
  const Slot slot = message.kind == wire::CmKind::kDreq
                        ? find_flow(port_.flows, {path.src, path.dst, message.qp, path.segment})
                        : kNoSlot;
  if (slot == kNoSlot) return tag;
  const FlowView flow(port_.flows, slot);
  tag.slot = flow.flow().connection_slot;
  tag.handshake = flow.connection().handshake;
  if (flow.cold().state != ConnectionState::kClosed) port_.listeners.emit(&Listener::on_disconnect, flow);
  close(slot);
  return tag;
}

void CmTracker::close(Slot slot) {
  for (const Slot half : {slot, port_.flows.flow(slot).peer}) {
    if (half == kNoSlot) continue;
    Requester(port_, half).on_disconnect();
    ConnectionState& state = port_.flows.cold(half).state;
    if (state == ConnectionState::kOpen) state = ConnectionState::kClosed;
  }
}

Tag CmTracker::advance(Handshake* handshake, Handshake::Stage from, Handshake::Stage to) {
  if (handshake != nullptr && handshake->stage == from) {
    if (handshake->repeats > 0)
      port_.listeners.emit(&Listener::on_handshake, event_of(*handshake, HandshakeEvent::What::kAnswered));
    handshake->stage = to;
    handshake->repeats = 0;
    handshake->last_time = port_.timeline.now;
  }
  return tag_of(handshake);
}

void CmTracker::on_repeat(Handshake& handshake) {
  if (elapsed(handshake.last_time, port_.timeline.now) < kShortestCmTimer) return;
  ++handshake.repeats;
  port_.listeners.emit(&Listener::on_handshake, event_of(handshake, HandshakeEvent::What::kRepeated));
  handshake.last_time = port_.timeline.now;
}

HandshakeEvent CmTracker::event_of(const Handshake& handshake, HandshakeEvent::What what) const {
  const auto receiver = [](const FlowKey& key) {
    return Endpoint{key.dst, key.qp == FlowKey::kNoQp ? std::nullopt : std::optional(key.qp)};
  };
  return {.what = what,
          .attempt = {0, Tag::kNoSlot, receiver(handshake.to_client), receiver(handshake.to_server),
                      handshake.settings.handshake},
          .direction = handshake.direction,
          .server_waits = handshake.stage == Handshake::Stage::kReplied,
          .first_time = handshake.first_time,
          .first_frame = handshake.first_frame,
          .repeats = handshake.repeats,
          .wait = elapsed(handshake.last_time, port_.timeline.now),
          .service_id = handshake.service_id,
          .service = handshake.settings.service};
}

}  // namespace rocesniff::analysis
