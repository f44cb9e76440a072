#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "rocesniff/store/journal/gap_log.h"
#include "rocesniff/store/record.h"
#include "rocesniff/wire/bytes.h"

namespace rocesniff::store {

// What the threads share about one port.
struct PortJournalState {
  std::uint32_t index = 0;
  std::string device;
  int port = 1;
  bool live = true;
  bool has_writer = true;
  wire::Link expected_link = wire::Link::kEthernet;

  std::atomic<std::uint64_t> blocks_opened{0};
  std::atomic<std::uint64_t> blocks_drained{0};  // The writer is done with all before this one.
  std::atomic<std::uint64_t> written{0};
  std::atomic<std::uint64_t> written_bytes{0};
  std::atomic<std::uint64_t> skipped{0};
  std::atomic<std::uint64_t> dropped{0};
  mutable std::atomic<Nanos> shed_until{0};  // The system time up to which overload has left packets out.
  const std::unique_ptr<GapLog> gaps = std::make_unique<GapLog>();
};

// How much a packet is worth once the write budget is spent.
enum class Priority : std::uint32_t { kOrdinary, kCnp, kNotable };

// One packet of a block. The first of a shape (see analysis::Tag) is stored whole, as a pcap record, and the others as
// what they have of their own.
struct IndexEntry {
  enum class Kind : std::uint32_t {
    kWhole,    // `place` is where its record starts.
    kRepeat,   // `place` is the number of the whole packet that it is like.
    kPatched,  // It also differs after the BTH. `place` is where that number and then those bytes lie.
  };
  // Before the BTH. In IPv6 these are bytes of an address, which come to no harm.
  static constexpr std::size_t kIpIdBeforeBth = 24;
  static constexpr std::size_t kChecksumBeforeBth = 18;

  static std::uint32_t head_of(Kind kind, std::size_t place, Priority priority) {
    return static_cast<std::uint32_t>(place << 4) | static_cast<std::uint32_t>(kind) << 2 |
           static_cast<std::uint32_t>(priority);
  }
  std::uint32_t place() const { return head >> 4; }
  Kind kind() const { return static_cast<Kind>(head >> 2 & 3); }
  Priority priority() const { return static_cast<Priority>(head & 3); }

  struct Whole {
    std::uint32_t slot;  // The tracker's, for its connection.
    std::uint32_t bth_offset;
  };
  // As on the wire, but for the delay.
  struct Repeat {
    std::uint32_t delay;  // After the whole one.
    std::uint32_t psn_word;
    std::uint16_t ip_id;
    std::uint16_t checksum;
  };

  std::uint32_t head;
  union {
    Whole whole;
    Repeat repeat;
  };
};
static_assert(sizeof(IndexEntry) == 16);

// Consecutive packets of one port. Their bytes grow up from the start, and their index down from the end. Whoever holds
// a pin may read the plain members and the committed packets.
struct alignas(64) Block {
  std::uint8_t* data = nullptr;
  IndexEntry* index_end = nullptr;
  PortJournalState* port_state = nullptr;
  std::uint64_t sequence = 0;      // Among its port's blocks.
  std::uint64_t first_packet = 0;  // Among its port's packets.
  wire::Link link = wire::Link::kEthernet;
  std::uint32_t drained = 0;  // Packets that the writer has accounted for. Only the writer changes it.
  std::atomic<std::uint32_t> committed{0};
  std::atomic<bool> has_repeats{false};
  std::atomic<bool> has_priorities{false};  // Not all its packets are ordinary.
  std::atomic<bool> closed{false};

  const IndexEntry& entry(std::uint32_t number) const { return *(index_end - 1 - number); }
  std::uint32_t slot(const IndexEntry& packet) const { return whole_for(packet).whole.slot; }
  Nanos time(std::uint32_t number) const;
  std::size_t record_size(std::uint32_t number) const { return header_of(whole_for(entry(number))).record_size(); }

  // Room for any record that must be rebuilt.
  using RecordRoom = std::array<std::uint8_t, 128>;
  // The result borrows the block's bytes, or `room`.
  Bytes record(std::uint32_t number, RecordRoom& room) const;
  // The same for as many from `from` on as come to hand at once: one at least. It sizes `room` itself.
  Records records(std::uint32_t from, std::uint32_t to, std::vector<std::uint8_t>& room) const;

 private:
  const IndexEntry& whole_for(const IndexEntry& packet) const {
    if (packet.kind() == IndexEntry::Kind::kRepeat) return entry(packet.place());
    if (packet.kind() == IndexEntry::Kind::kWhole) return packet;
    return entry(wire::load_native<std::uint32_t>(data + packet.place()));
  }
  RecordHeader header_of(const IndexEntry& whole) const { return RecordHeader::at(data + whole.place()); }
  Bytes stored_record(const IndexEntry& whole) const { return {data + whole.place(), header_of(whole).record_size()}; }
  std::size_t rebuild(const IndexEntry& packet, std::uint8_t* out) const;
};

}  // namespace rocesniff::store
