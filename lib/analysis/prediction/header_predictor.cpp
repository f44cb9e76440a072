#include "rocesniff/analysis/prediction/header_predictor.h"

#include <algorithm>

#include "rocesniff/wire/opcode.h"

namespace rocesniff::analysis {

bool HeaderPredictor::can_learn(const Probe& probe, const wire::Packet& packet) {
  using wire::Packet;
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  const bool usual = info.operation == wire::Operation::kSend || info.operation == wire::Operation::kWrite ||
                     info.operation == wire::Operation::kReadRequest ||
                     info.operation == wire::Operation::kReadResponse || info.operation == wire::Operation::kAck;
  return packet.kind == wire::FrameKind::kPacket && usual && info.transport <= wire::Transport::kUc &&
         packet.encap == wire::Encap::kRoceV2 && packet.bth_offset == probe.bth_offset &&
         packet.network_offset == wire::kEthernetSize + packet.has(Packet::kHasVlan) * wire::kVlanTagSize &&
         !packet.has(Packet::kTooShort | Packet::kHasVni) &&
         packet.has(Packet::kHasReth) == info.has(wire::header::kReth) &&
         packet.has(Packet::kHasAeth) == info.has(wire::header::kAeth);
}

HeaderPredictor::Entry& HeaderPredictor::place_for(const Probe& probe) {
  std::uint16_t& place = index_[probe.bucket];
  if (place == 0 || entries_[place].bucket != probe.bucket) place = newest_ = newest_ % (kEntries - 1) + 1;
  Entry& entry = entries_[place];
  if (entry.tag.shape == 0) entry.run = {}, entry.acks = {};
  entry.bucket = probe.bucket;
  return entry;
}

void HeaderPredictor::learn(Entry& entry, const wire::Frame& frame, const wire::Packet& packet, Slot slot,
                            std::uint32_t flow_hash) {
  const std::size_t bth = packet.bth_offset;
  for (std::size_t i = 0; i < vectors_for(bth); ++i)
    entry.header[i] = wire::load_native<Vector>(frame.data + start_of(i, bth));
  entry.wire_length = frame.wire_length;
  entry.slice = 0;
  entry.slot = slot;
  entry.flow_hash = flow_hash;
  entry.starts_message = wire::opcode_info(packet.opcode).starts_message();
  const auto place = static_cast<std::uint32_t>(&entry - &entries_[0]);
  entry.tag = {.shape = static_cast<std::uint32_t>((entry.tag.shape / kEntries + 1) * kEntries + place),
               .bth_offset = static_cast<std::uint8_t>(bth),
               .undecoded = true,
               .payload_offset = static_cast<std::uint8_t>(packet.payload_offset)};

  const std::uint32_t pad = frame.data[bth + 1] >> 4 & 3;
  entry.end = packet.payload_offset + packet.payload_length + pad + wire::kIcrcSize;
  entry.ack_remainder.reset();
  if (packet.opcode == wire::op::kAck && packet.payload_length + pad == 0 && packet.icrc == wire::Icrc::kGood)
    entry.ack_remainder = ack_icrc_.remainder(frame.data + bth, packet.ip_id);
  entry.packet = packet;
  entry.packet.flags &= ~(wire::Packet::kAckRequested | wire::Packet::kCut);
  entry.packet.icrc = wire::Icrc::kUnchecked;
}

}  // namespace rocesniff::analysis
