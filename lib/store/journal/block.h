#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "rocesniff/store/journal/gap_log.h"
#include "rocesniff/store/record.h"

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

// What is known of a record without decoding it.
struct IndexEntry {
  std::uint32_t slot;  // The tracker's, for its connection.
  std::uint32_t end_and_priority;

  static IndexEntry make(std::uint32_t slot, std::size_t end, Priority priority) {
    return {slot, static_cast<std::uint32_t>(end << 2) | static_cast<std::uint32_t>(priority)};
  }
  std::uint32_t end() const { return end_and_priority >> 2; }
  Priority priority() const { return static_cast<Priority>(end_and_priority & 3); }
};

// Consecutive packets of one port. Records grow up from the start, and their index down from the end. Whoever holds a
// pin may read the plain members and the committed records.
struct alignas(64) Block {
  std::uint8_t* data = nullptr;
  IndexEntry* index_end = nullptr;
  PortJournalState* port_state = nullptr;
  std::uint64_t sequence = 0;      // Among its port's blocks.
  std::uint64_t first_packet = 0;  // Among its port's packets.
  wire::Link link = wire::Link::kEthernet;
  std::uint32_t drained = 0;  // Records that the writer has accounted for. Only the writer changes it.
  std::atomic<std::uint32_t> committed{0};
  std::atomic<bool> closed{false};

  const IndexEntry& entry(std::uint32_t record) const { return *(index_end - 1 - record); }
  Records records(std::uint32_t from, std::uint32_t to) const {
    return {{data + start_of(from), data + start_of(to)}, to - from};
  }
  Bytes record(std::uint32_t number) const { return records(number, number + 1).bytes; }

 private:
  std::uint32_t start_of(std::uint32_t record) const { return record == 0 ? 0 : entry(record - 1).end(); }
};

}  // namespace rocesniff::store
