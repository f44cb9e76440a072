#include "rocesniff/store/extract/connection_set.h"

#include <algorithm>

#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::store {

void ConnectionSet::add(const analysis::Endpoint& a, const analysis::Endpoint& b, Nanos from, Nanos to) {
  if (a.qp) flows_.emplace(*a.qp, Flow{b.address, a.address, from, to});
  if (b.qp) flows_.emplace(*b.qp, Flow{a.address, b.address, from, to});
  if (!a.qp && !b.qp) host_pairs_.emplace_back(a.address, b.address);
}

void ConnectionSet::clear() {
  flows_.clear();
  host_pairs_.clear();
  hosts_.clear();
}

bool ConnectionSet::carries(Nanos time, const wire::Packet& packet) const {
  const auto [first, end] = flows_.equal_range(packet.dest_qp);
  const auto on_flow = [&](const auto& entry) {
    const Flow& flow = entry.second;
    return flow.src == packet.src && flow.dst == packet.dst && time >= flow.from && time <= flow.to;
  };
  const auto between = [&](const auto& pair) {
    return (pair.first == packet.src && pair.second == packet.dst) ||
           (pair.first == packet.dst && pair.second == packet.src);
  };
  const auto at_one_end = [&](const wire::Address& host) { return host == packet.src || host == packet.dst; };
  return std::any_of(first, end, on_flow) || std::any_of(host_pairs_.begin(), host_pairs_.end(), between) ||
         std::any_of(hosts_.begin(), hosts_.end(), at_one_end);
}

bool ConnectionSet::sets_up(const wire::Frame& frame, const wire::Packet& packet) {
  if (!packet.has(wire::Packet::kMad)) return false;
  const std::optional<wire::CmMessage> message = wire::parse_cm(wire::payload_bytes(frame, packet));
  if (!message) return false;
  // A DREQ names its receiver's QP, and the others their sender's.
  const bool receivers = message->kind == wire::CmKind::kDreq;
  const auto [first, end] = flows_.equal_range(message->qp);
  const bool named = std::any_of(first, end, [&](const auto& entry) {
    return entry.second.dst == (receivers ? packet.dst : packet.src) &&
           entry.second.src == (receivers ? packet.src : packet.dst);
  });
  if (!cm_tracker_) cm_tracker_.emplace();
  analysis::Tag tag;
  cm_tracker_->consume({&frame, 1}, {&packet, 1}, {&tag, 1});
  cm_tracker_->tick(frame.time);
  if (named && tag.handshake != 0) handshakes_.insert(tag.handshake);
  return named || handshakes_.contains(tag.handshake);
}

}  // namespace rocesniff::store
