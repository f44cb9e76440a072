#include "rocesniff/store/recorder/handshakes.h"

#include <algorithm>

#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::store {
namespace {

std::uint32_t host_hash(const wire::Address& address) {
  return static_cast<std::uint32_t>(address.hash() ^ address.hash() >> 32);
}

std::uint32_t hosts_hash(const wire::Address& a, const wire::Address& b) {
  return std::min(host_hash(a), host_hash(b)) * 0x9e3779b1 + std::max(host_hash(a), host_hash(b));
}

}  // namespace

Handshakes::Handshakes() : memory_(kMost * sizeof(Message), Mapping::Pages::kOrdinary) { keys_.reserve(kMost); }

void Handshakes::add(std::uint64_t number, wire::Link link, wire::Frame kept, const wire::Frame& frame,
                     const wire::Packet& packet) {
  const auto cm = wire::parse_cm(wire::payload_bytes(frame, packet));
  if (!cm) return;
  const bool names_sender = cm->kind == wire::CmKind::kReq || cm->kind == wire::CmKind::kRep;
  const std::size_t place = added_++ % kMost;
  if (keys_.size() < kMost) keys_.emplace_back();
  keys_[place] = {hosts_hash(packet.src, packet.dst), host_hash(packet.src), cm->local_id, cm->remote_id,
                  names_sender ? cm->qp : 0};
  Message& message = messages()[place];
  message.number = number;
  message.link = link;
  kept.captured = std::min<std::uint32_t>(kept.captured, kRecordRoom - record_overhead(link));
  encode_record(link, kept, message.record.data());
}

void Handshakes::copy(const analysis::ConnectionRef& connection, Excerpt& out) const {
  constexpr std::size_t kMostCopied = 64;
  const std::uint32_t hosts = hosts_hash(connection.a.address, connection.b.address);
  const auto sent_by = [](const Key& message, const analysis::Endpoint& end) {
    return message.sender_qp != 0 && message.sender_qp == end.qp && message.sender == host_hash(end.address);
  };

  // Only a REQ or a REP names a QP. The other messages are tied to those by the two ends' IDs.
  const Key* naming = nullptr;
  for (std::size_t age = 0; age < keys_.size() && connection.id != 0 && naming == nullptr; ++age) {
    if (key(age).hosts == hosts && (sent_by(key(age), connection.a) || sent_by(key(age), connection.b))) {
      naming = &key(age);
    }
  }
  if (connection.id != 0 && naming == nullptr) return;
  const auto belongs = [naming](const Key& message) {
    if (naming == nullptr) return true;
    if (message.sender == naming->sender && message.local_id == naming->local_id) return true;
    return message.remote_id == naming->local_id || (naming->remote_id != 0 && message.local_id == naming->remote_id);
  };

  for (std::size_t age = 0, copied = 0; age < keys_.size() && copied < kMostCopied; ++age) {
    if (key(age).hosts != hosts || !belongs(key(age))) continue;
    copy_one(age, out);
    ++copied;
  }
}

void Handshakes::copy_all(Excerpt& out) const {
  for (std::size_t age = 0; age < keys_.size(); ++age) copy_one(age, out);
}

void Handshakes::copy_one(std::size_t age, Excerpt& out) const {
  const Message& message = messages()[(added_ - 1 - age) % kMost];
  const std::uint8_t* record = message.record.data();
  out.add(message.number, message.link, Bytes(record, RecordHeader::at(record).record_size()));
}

}  // namespace rocesniff::store
