#include "rocesniff/analysis/prediction/header_predictor.h"

#include <algorithm>

#include "rocesniff/wire/opcode.h"

namespace rocesniff::analysis {

HeaderPredictor::HeaderPredictor() {
  for (const Layout layout : {Layout{false, false}, Layout{false, true}, Layout{true, false}, Layout{true, true}}) {
    std::array<std::uint8_t, 96> compared;
    compared.fill(0xff);
    const auto ignore = [&](std::size_t at, std::size_t size) { std::fill_n(&compared[at], size, 0); };
    if (layout.ipv4) ignore(layout.ip() + 4, 2);   // The ID.
    if (layout.ipv4) ignore(layout.ip() + 10, 2);  // The checksum, and UDP's.
    ignore(layout.bth() - 2, 2);
    ignore(layout.bth() + 9, 3);  // The PSN, and AckReq.
    compared[layout.bth() + 8] = 0x7f;
    for (std::size_t i = 0; i < layout.vectors(); ++i)
      masks_[layout.index()][i] = wire::load_native<Vector>(&compared[layout.start_of(i)]);
  }
}

bool HeaderPredictor::can_learn(const Probe& probe, const wire::Packet& packet) {
  using wire::Packet;
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  const bool usual = info.operation == wire::Operation::kSend || info.operation == wire::Operation::kWrite ||
                     info.operation == wire::Operation::kReadResponse || info.operation == wire::Operation::kAck;
  return probe.entry != nullptr && packet.kind == wire::FrameKind::kPacket && usual &&
         info.transport <= wire::Transport::kUc && packet.encap == wire::Encap::kRoceV2 &&
         packet.network_offset == probe.layout.ip() && packet.bth_offset == probe.layout.bth() &&
         packet.icrc == wire::Icrc::kUnchecked && !packet.has(Packet::kTooShort | Packet::kHasVni) &&
         packet.has(Packet::kHasReth) == info.has(wire::header::kReth) &&
         packet.has(Packet::kHasAeth) == info.has(wire::header::kAeth);
}

void HeaderPredictor::learn(const Probe& probe, const wire::Frame& frame, const wire::Packet& packet, Slot slot,
                            std::uint32_t flow_hash) {
  Entry& entry = *probe.entry;
  for (std::size_t i = 0; i < probe.layout.vectors(); ++i)
    entry.header[i] = wire::load_native<Vector>(frame.data + probe.layout.start_of(i));
  entry.wire_length = frame.wire_length;
  entry.slot = slot;
  entry.flow_hash = flow_hash;
  entry.packet = packet;
  entry.packet.flags &= ~wire::Packet::kAckRequested;
}

}  // namespace rocesniff::analysis
