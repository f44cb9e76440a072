#include "rocesniff/store/recorder/handshakes.h"

#include <algorithm>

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

void Handshakes::add(std::uint64_t number, wire::Link link, wire::Frame kept, const wire::Packet& packet,
                     analysis::Tag tag) {
  const std::size_t place = added_++ % kMost;
  if (keys_.size() < kMost) keys_.emplace_back();
  keys_[place] = {hosts_hash(packet.src, packet.dst), tag.handshake};
  Message& message = messages()[place];
  message.number = number;
  message.link = link;
  kept.captured = std::min<std::uint32_t>(kept.captured, kRecordRoom - record_overhead(link));
  encode_record(link, kept, message.record.data());
}

void Handshakes::copy(const analysis::ConnectionRef& connection, Excerpt& out) const {
  constexpr std::size_t kMostCopied = 64;
  const std::uint32_t hosts = hosts_hash(connection.a.address, connection.b.address);
  if (connection.id != 0 && connection.handshake == 0) return;
  for (std::size_t age = 0, copied = 0; age < keys_.size() && copied < kMostCopied; ++age) {
    if (key(age).hosts != hosts || (connection.id != 0 && key(age).handshake != connection.handshake)) continue;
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
