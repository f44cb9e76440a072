#pragma once

#include <array>
#include <cstdint>

#include "rocesniff/base/mapping.h"
#include "rocesniff/base/time.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

// A switch's queue: 6 MB at 100 Gb/s.
inline constexpr Nanos kMostMirrorDelay = 500 * kMicrosecond;

// Whether a packet has just been seen.
struct Sighting {
  enum class Kind : std::uint8_t {
    kFirst,
    kCopy,   // The same transmission again, from a mirror or a merge.
    kAlike,  // Equal to a recent one, from a sender whose IP IDs do not tell a copy from a retransmission.
  };

  Kind kind = Kind::kFirst;
  std::uint8_t earlier = 0;  // How many like it came before.
  // How many packets of its flow it lies beyond the furthest that was repeated so far. A mirror goes one by one.
  std::int8_t step = 0;
  bool was_marked = false;  // The last one like it carried CE.
  Nanos age = 0;            // Of the last one like it.
};

// Finds what a mirror or a merge of captures shows twice. It compares headers, and knows no transport.
//
// Every packet is written to a ring, which is one sequential store. The ring is indexed only when a packet is looked
// up, and in-order traffic never is.
class DuplicateFilter {
 public:
  // `flow` is a hash of the addresses and the QP. `segment` is the VLAN and VNI, or 0.
  [[gnu::always_inline]] void remember(const wire::Packet& packet, std::uint32_t flow, std::uint32_t segment,
                                       Nanos now) {
    tables_.ring[written_++ % kRingSize] = entry_of(packet, flow, segment, now);
  }
  // Also remembers the packet, unless it is a copy.
  Sighting look_up(const wire::Packet& packet, std::uint32_t flow, std::uint32_t segment, Nanos now);

 private:
  // 0.3 ms of a full 400 Gb/s port, which is longer than a switch holds a packet between its two copies.
  static constexpr std::uint32_t kRingSize = 8192;
  static constexpr std::size_t kMostSightings = 6;

  struct Entry {
    Nanos time;
    std::uint32_t flow;
    std::uint32_t opcode_and_psn;
    std::uint16_t ip_id;
    std::uint16_t segment;
    std::uint8_t syndrome;
    std::uint8_t hop_limit;
    bool marked;
    std::uint8_t earlier;
  };
  // What tells a flow's copies from its retransmissions.
  struct Traits {
    std::uint32_t flow = 0;
    std::uint16_t first_ip_id = 0;
    bool ip_ids_vary = false;
    bool ip_ids_are_psns = true;  // Some senders take the ID from the PSN, so a retransmission has it again.
    bool copies_are_routed = false;
    // The place of the furthest packet that has shown once, twice, and so on.
    std::array<std::uint32_t, kMostSightings> furthest{};
  };

  // They start as zero bytes.
  struct Tables {
    std::array<Entry, kRingSize> ring;
    std::array<std::uint32_t, kRingSize> newest_in_bucket;
    std::array<std::uint32_t, kRingSize> older_in_bucket;
    std::array<std::uint32_t, kRingSize> place_in_flow;  // A repeat has that of its first sighting.
    std::array<Traits, 1024> traits;
  };

  static Entry entry_of(const wire::Packet& packet, std::uint32_t flow, std::uint32_t segment, Nanos now) {
    return {now,
            flow,
            std::uint32_t{packet.opcode} << 24 | packet.psn,
            packet.ip_id,
            static_cast<std::uint16_t>(segment ^ segment >> 16),
            packet.syndrome,
            static_cast<std::uint8_t>(packet.hop_limit),
            packet.has(wire::Packet::kCongested),
            0};
  }
  std::uint32_t& bucket(const Entry& entry);
  void index_new_entries();
  Entry* find(const Entry& packet);

  // Entries are named by their count, from 1, which wraps.
  std::uint32_t written_ = 1;
  std::uint32_t indexed_ = 1;
  Mapping memory_{sizeof(Tables), Mapping::Pages::kOrdinary};
  Tables& tables_ = *reinterpret_cast<Tables*>(memory_.data());
};

}  // namespace rocesniff::analysis
