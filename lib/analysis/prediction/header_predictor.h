#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "rocesniff/analysis/flows/pool.h"
#include "rocesniff/analysis/flows/run.h"
#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

// Header prediction, as in TCP: most frames equal an earlier one of their flow but for the PSN, the IP ID and the
// checksums. A few masked compares show that, and the earlier one's decoded form then stands in for the decoder.
class HeaderPredictor {
  // Baseline SSE2 and NEON both have this width.
  using Vector [[gnu::vector_size(16)]] = std::uint64_t;
  using Header = std::array<Vector, 4>;

 public:
  // Ethernet, one VLAN tag or none, IPv4 or IPv6, and UDP.
  struct Layout {
    bool tagged;
    bool ipv4;

    constexpr std::size_t index() const { return 2 * tagged + ipv4; }
    constexpr std::size_t ip() const { return wire::kEthernetSize + tagged * wire::kVlanTagSize; }
    constexpr std::size_t bth() const { return ip() + (ipv4 ? wire::kIpv4Size : wire::kIpv6Size) + wire::kUdpSize; }
    // The vectors run from the EtherType to the PSN, and the last may overlap the one before.
    constexpr std::size_t vectors() const { return ipv4 ? 3 : 4; }
    constexpr std::size_t start_of(std::size_t vector) const {
      return std::min(12 + vector * sizeof(Vector), bth() + wire::kBthSize - sizeof(Vector));
    }
  };

  // One kind of packet of one flow.
  struct alignas(64) Entry {
    Header header;
    std::uint32_t wire_length;
    Slot slot;
    Run run;
    std::uint32_t flow_hash;
    bool listed;  // Among those that may have a run open.
    wire::Packet packet;
  };

  struct Probe {
    Entry* entry = nullptr;  // Where the frame's would be. Null if it has none of the layouts.
    const std::uint8_t* bth = nullptr;
    bool matches = false;
    Layout layout{};
  };

  HeaderPredictor();

  [[gnu::always_inline]] Probe probe(const wire::Frame& frame) {
    if (frame.captured < Layout{false, true}.bth() + wire::kBthSize) return {};
    const std::uint16_t type = wire::load16(frame.data + 12);
    if (type == wire::kEtherTypeIpv4) return probe_as<false, true>(frame);
    if (type != wire::kEtherTypeVlan) return probe_as<false, false>(frame);
    return wire::load16(frame.data + 16) == wire::kEtherTypeIpv4 ? probe_as<true, true>(frame)
                                                                 : probe_as<true, false>(frame);
  }

  // Whether a frame that matches was cut within its payload, as its entry's was.
  static bool is_cut(const Probe& probe, const wire::Frame& frame) {
    const wire::Packet& known = probe.entry->packet;
    return known.has(wire::Packet::kCut) &&
           frame.captured < known.payload_offset + known.payload_length + wire::kIcrcSize;
  }

  // What the decoder would make of a frame that matches, with its ICRC unchecked. False if its headers are cut short.
  static bool predict(const Probe& probe, const wire::Frame& frame, wire::Packet& packet);
  static bool can_learn(const Probe& probe, const wire::Packet& packet);
  static void learn(const Probe& probe, const wire::Frame& frame, const wire::Packet& packet, Slot slot,
                    std::uint32_t flow_hash);

 private:
  static constexpr int kEntryBits = 13;

  template <bool Tagged, bool Ipv4>
  [[gnu::always_inline]] Probe probe_as(const wire::Frame& frame) {
    constexpr Layout kLayout{Tagged, Ipv4};
    const std::uint8_t* data = frame.data;
    if (frame.captured < kLayout.bth() + wire::kBthSize) return {};
    // The opcode and the QP, the addresses or the end of them, and the ECN bits.
    const std::uint64_t key =
        (wire::load_native<std::uint64_t>(data + kLayout.bth()) + data[kLayout.ip() + 1]) * 0xc2b2ae3d27d4eb4f;
    const std::uint64_t addresses = wire::load_native<std::uint64_t>(data + kLayout.bth() - wire::kUdpSize - 8) +
                                    (Ipv4 ? 0 : 3 * wire::load_native<std::uint64_t>(data + kLayout.ip() + 16));
    Entry& entry = entries_[(std::rotl(key, 32) + addresses) * 0x9e3779b97f4a7c15 >> (64 - kEntryBits)];
    const auto part = [&](std::size_t i) {
      return (wire::load_native<Vector>(data + kLayout.start_of(i)) ^ entry.header[i]) & masks_[kLayout.index()][i];
    };
    Vector differs = part(0) | part(1) | part(2);
    if constexpr (kLayout.vectors() == 4) differs |= part(3);
    return {&entry, data + kLayout.bth(), (differs[0] | differs[1]) == 0 && frame.wire_length == entry.wire_length,
            kLayout};
  }

  std::array<Header, 4> masks_{};  // By layout.
  MappedArray<Entry> entries_{std::size_t{1} << kEntryBits, Mapping::Pages::kTransparentHuge};
};

inline bool HeaderPredictor::predict(const Probe& probe, const wire::Frame& frame, wire::Packet& packet) {
  const wire::Packet& known = probe.entry->packet;
  if (frame.captured < known.payload_offset) return false;
  const std::uint8_t* bth = probe.bth;
  packet = known;
  packet.psn = wire::load32(bth + 8) & wire::kPsnMask;
  packet.flags |= (bth[8] >> 7) * wire::Packet::kAckRequested;
  if (probe.layout.ipv4) packet.ip_id = wire::load16(frame.data + known.network_offset + 4);
  // On RC and UC, either follows the BTH at once.
  if (known.has(wire::Packet::kHasReth)) packet.dma_length = wire::load32(bth + wire::kBthSize + 12);
  if (known.has(wire::Packet::kHasAeth)) packet.syndrome = bth[wire::kBthSize];
  return true;
}

}  // namespace rocesniff::analysis
