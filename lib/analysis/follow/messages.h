#pragma once

#include "rocesniff/analysis/follow/context.h"

// Counts the data of packets that are seen for the first time, whether requests or READ responses.
namespace rocesniff::analysis {

void note_payload_size(Context& context, Slot slot, const wire::Packet& packet);
void note_marking(Context& context, Slot slot, const wire::Packet& packet, std::uint16_t marking);

// Smaller packets may be control messages, which may have a class of their own.
inline constexpr std::uint16_t kLeastBulkPayload = 1024;

// How a packet is classed: DSCP, whether it is ECN-capable, and VLAN priority.
struct Marking {
  std::uint16_t bits = 0;  // 0 is none.

  static Marking of(const wire::Packet& packet) {
    const unsigned vlan = packet.has(wire::Packet::kHasVlan) ? 0x800 | (packet.vlan_tci >> 13) << 8 : 0;
    return {
        static_cast<std::uint16_t>(vlan | (packet.traffic_class & 0xfc) | ((packet.traffic_class & 3) != 0 ? 3 : 1))};
  }
  unsigned dscp() const { return bits >> 2 & 0x3f; }
  bool ecn_capable() const { return (bits & 2) != 0; }
  bool tagged() const { return (bits & 0x800) != 0; }
  unsigned priority() const { return bits >> 8 & 7; }
};

inline void count_message(Context& context, Flow& flow, std::uint32_t bytes) {
  ++flow.messages;
  ++context.totals.messages;
  if (bytes == flow.last_message_bytes || bytes == Flow::kSizeUnknown) return;
  flow.last_message_bytes = bytes;
  flow.smallest_message = std::min(flow.smallest_message, bytes);
  flow.largest_message = std::max(flow.largest_message, bytes);
}

// `message_bytes` holds what its message has had so far.
[[gnu::always_inline]] inline void count_data(Context& context, Slot slot, Flow& flow, const wire::Packet& packet,
                                              wire::OpcodeInfo info, std::uint32_t& message_bytes) {
  const std::uint16_t length = packet.payload_length;
  flow.payload_bytes += length;
  context.totals.payload_bytes += length;
  const std::uint64_t so_far = info.starts_message() ? 0 : message_bytes;
  message_bytes = static_cast<std::uint32_t>(std::min<std::uint64_t>(so_far + length, Flow::kSizeUnknown));
  if (info.ends_message()) {
    count_message(context, flow, message_bytes);
  } else if (!flow.has(Flow::kKnowsMtu)) [[unlikely]] {
    note_payload_size(context, slot, packet);
  }
  if (length > flow.largest_payload) [[unlikely]]
    note_payload_size(context, slot, packet);
  if (length >= kLeastBulkPayload || !info.ends_message()) {
    const Marking marking = Marking::of(packet);
    if (marking.bits != flow.marking) [[unlikely]]
      note_marking(context, slot, packet, marking.bits);
  }
}

// For a packet out of its place, whose message's size is lost.
void count_stray_data(Context& context, Slot slot, const wire::Packet& packet);
void count_resent(Context& context, Slot slot);
void count_duplicate(Context& context, Slot slot);

inline void remember_ip_id(Flow& flow, std::uint16_t& newest, const wire::Packet& packet) {
  if (!flow.has(Flow::kIpIdsVary) && newest != packet.ip_id) flow.set(Flow::kIpIdsVary);
  newest = packet.ip_id;
}

// Whether the IPv4 ID shows a packet to be a copy of one that was seen; nothing if this flow's IDs cannot tell.
std::optional<bool> has_old_ip_id(const Flow& flow, std::uint16_t newest, const wire::Packet& packet);

}  // namespace rocesniff::analysis
