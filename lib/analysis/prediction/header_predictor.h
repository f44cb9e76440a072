#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/flows/pool.h"
#include "rocesniff/analysis/flows/run.h"
#include "rocesniff/analysis/prediction/ack_icrc.h"
#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

// Header prediction, as in TCP: most frames equal an earlier one of their flow but for the PSN, the IP ID and the IP
// checksum. A few compares show that, and the earlier one's decoded form then stands in for the decoder.
class HeaderPredictor {
  // Baseline SSE2 and NEON both have this width.
  using Vector [[gnu::vector_size(16)]] = std::uint64_t;

 public:
  // One kind of packet of one flow. What a run's packets touch comes first.
  struct alignas(64) Entry {
    bool has_run() const { return run.is_open() || acks.is_open(); }

    std::array<Vector, 5> header;
    std::uint32_t wire_length;  // 0 matches nothing.
    std::uint32_t slice;        // How much was captured of the packets that were cut. 0 if none was.
    Run run;
    Slot slot;
    bool starts_message;
    bool listed;  // Among those that may have a run open.
    Tag tag;      // Of a packet in a run.

    AckRun acks;
    wire::Packet packet;
    std::uint32_t flow_hash;
    std::uint32_t bucket;
    std::uint32_t end;                           // Of the ICRC.
    std::optional<std::uint32_t> ack_remainder;  // See AckIcrc.
  };

  struct Probe {
    Entry* match = nullptr;
    std::uint32_t psn_word = 0;  // AckReq and the PSN.
    std::uint32_t bucket = 0;
    std::uint32_t bth_offset = 0;  // 0 unless it is Ethernet, one VLAN tag or none, and IP.
  };

  [[gnu::always_inline]] Probe probe(const wire::Frame& frame) {
    if (frame.captured < kShortestHeader) return {};
    if (is_type(frame, 12, wire::kEtherTypeIpv4)) [[likely]]
      return probe_as<0, wire::kIpv4Size>(frame);
    if (!is_type(frame, 12, wire::kEtherTypeVlan)) return probe_as<0, wire::kIpv6Size>(frame);
    return is_type(frame, 16, wire::kEtherTypeIpv4) ? probe_as<1, wire::kIpv4Size>(frame)
                                                    : probe_as<1, wire::kIpv6Size>(frame);
  }

  // What the decoder would make of a frame that matches. False if only the decoder can tell.
  bool predict(const Entry& entry, const wire::Frame& frame, bool check_icrc, wire::Packet& packet) const;

  static bool can_learn(const Probe& probe, const wire::Packet& packet);
  // Where the frame's header would go. Its run must be closed before learn().
  Entry& place_for(const Probe& probe);
  void learn(Entry& entry, const wire::Frame& frame, const wire::Packet& packet, Slot slot, std::uint32_t flow_hash);

  static constexpr std::size_t kEntries = Tag::kShapes;

 private:
  static constexpr std::size_t kShortestHeader =
      wire::kEthernetSize + wire::kIpv4Size + wire::kUdpSize + wire::kBthSize;
  // Sparse, since two flows in one bucket keep putting each other out.
  static constexpr std::size_t kBuckets = 1 << 19;

  static bool is_type(const wire::Frame& frame, std::size_t at, std::uint16_t ether_type) {
    return wire::load_native<std::uint16_t>(frame.data + at) == __builtin_bswap16(ether_type);
  }
  // The vectors lie back to back up to the PSN, but for the last, which is at the frame's start.
  static constexpr std::size_t vectors_for(std::size_t bth) { return (bth + 8 + 15) / 16; }
  static constexpr std::size_t start_of(std::size_t vector, std::size_t bth) {
    return vector + 1 < vectors_for(bth) ? bth + 8 - 16 * (vector + 1) : 0;
  }

  template <std::size_t VlanTags, std::size_t IpSize>
  [[gnu::always_inline]] Probe probe_as(const wire::Frame& frame) {
    constexpr std::size_t kIp = wire::kEthernetSize + VlanTags * wire::kVlanTagSize;
    constexpr std::size_t kBth = kIp + IpSize + wire::kUdpSize;
    constexpr bool kIpv4 = IpSize == wire::kIpv4Size;
    const std::uint8_t* data = frame.data;
    if (frame.captured < kBth + wire::kBthSize) return {};

    // The opcode and the QP, the addresses or the end of them, and the ECN bits.
    const auto word = [data](std::size_t at) { return wire::load_native<std::uint64_t>(data + at); };
    const std::uint64_t addresses = word(kIp + IpSize - 8) + (kIpv4 ? 0 : 3 * word(kIp + 16));
    const __uint128_t product =
        __uint128_t{(word(kBth) ^ 0x9e3779b97f4a7c15) + wire::load_native<std::uint16_t>(data + kIp)} *
        (addresses ^ 0xc2b2ae3d27d4eb4f);
    const std::uint32_t bucket =
        static_cast<std::uint32_t>(product >> 64 ^ static_cast<std::uint64_t>(product) >> 45) % kBuckets;
    Entry& entry = entries_[index_[bucket]];

    const auto part = [&](std::size_t i) {
      return wire::load_native<Vector>(data + start_of(i, kBth)) ^ entry.header[i];
    };
    // The second begins with IPv4's ID, and has its checksum six bytes on.
    constexpr Vector kCompared{kIpv4 ? 0x0000'ffff'ffff'0000 : ~0ULL, ~0ULL};
    Vector differs = part(0) | (part(1) & kCompared) | part(2) | part(3);
    if constexpr (vectors_for(kBth) == 5) differs |= part(4);
    const bool matches = (differs[0] | differs[1]) == 0 && frame.wire_length == entry.wire_length;
    return {matches ? &entry : nullptr, wire::load32(data + kBth + 8), bucket, kBth};
  }

  MappedArray<std::uint16_t> index_{kBuckets, Mapping::Pages::kTransparentHuge};
  MappedArray<Entry> entries_{kEntries};  // The first is never used.
  std::uint16_t newest_ = 0;
  AckIcrc ack_icrc_;
};

[[gnu::always_inline]] inline bool HeaderPredictor::predict(const Entry& entry, const wire::Frame& frame,
                                                            bool check_icrc, wire::Packet& packet) const {
  using wire::Packet;
  const Packet& known = entry.packet;
  if (frame.captured < known.payload_offset) return false;
  const std::uint8_t* bth = frame.data + known.bth_offset;
  const bool cut = frame.captured < entry.end;
  packet = known;
  packet.psn = wire::load32(bth + 8) & wire::kPsnMask;
  packet.flags = known.flags | (bth[8] >> 7) * Packet::kAckRequested | cut * Packet::kCut;
  if (known.bth_offset - known.network_offset == wire::kIpv4Size + wire::kUdpSize)
    packet.ip_id = wire::load16(frame.data + known.network_offset + 4);
  // On RC and UC, either follows the BTH at once.
  if (known.has(Packet::kHasReth)) packet.dma_length = wire::load32(bth + wire::kBthSize + 12);
  if (known.has(Packet::kHasAeth)) packet.syndrome = bth[wire::kBthSize];
  if (cut || !check_icrc) return true;
  packet.icrc = wire::Icrc::kGood;
  return entry.ack_remainder && *entry.ack_remainder == ack_icrc_.remainder(bth, packet.ip_id);
}

}  // namespace rocesniff::analysis
