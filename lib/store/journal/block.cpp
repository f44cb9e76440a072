#include "rocesniff/store/journal/block.h"

#include "rocesniff/base/units.h"
#include "rocesniff/wire/layout.h"

namespace rocesniff::store {

Nanos Block::time(std::uint32_t number) const {
  const IndexEntry& packet = entry(number);
  return header_of(whole_for(packet)).time() + (packet.kind() == IndexEntry::Kind::kWhole ? 0 : packet.repeat.delay);
}

// `out` has a RecordRoom's worth of room.
[[gnu::always_inline]] inline std::size_t Block::rebuild(const IndexEntry& packet, std::uint8_t* out) const {
  const IndexEntry& whole = whole_for(packet);
  RecordHeader header = header_of(whole);
  const IndexEntry::Repeat own = packet.repeat;
  const std::uint64_t fraction = std::uint64_t{header.nanoseconds} + own.delay;
  header.seconds += static_cast<std::uint32_t>(fraction / kSecond);
  header.nanoseconds = static_cast<std::uint32_t>(fraction % kSecond);
  std::memcpy(out, &header, sizeof header);
  std::uint8_t* const frame = out + sizeof header;
  copy_headers(frame, data + whole.place() + sizeof header, header.kept);

  std::uint8_t* const bth = frame + whole.whole.bth_offset;
  wire::store_native(bth - IndexEntry::kIpIdBeforeBth, own.ip_id);
  wire::store_native(bth - IndexEntry::kChecksumBeforeBth, own.checksum);
  wire::store_native(bth + wire::kBthSize - sizeof own.psn_word, own.psn_word);
  if (packet.kind() == IndexEntry::Kind::kPatched) {
    std::memcpy(bth + wire::kBthSize, data + packet.place() + sizeof(std::uint32_t),
                header.kept - whole.whole.bth_offset - wire::kBthSize);
  }
  return header.record_size();
}

Bytes Block::record(std::uint32_t number, RecordRoom& room) const {
  const IndexEntry& packet = entry(number);
  if (packet.kind() == IndexEntry::Kind::kWhole) return stored_record(packet);
  return {room.data(), rebuild(packet, room.data())};
}

Records Block::records(std::uint32_t from, std::uint32_t to, std::vector<std::uint8_t>& room) const {
  if (!has_repeats.load(std::memory_order_relaxed)) {
    const Bytes last = stored_record(entry(to - 1));
    return {{data + entry(from).place(), last.data() + last.size()}, to - from};
  }
  // Small enough to stay in the cache until it is written.
  constexpr std::size_t kPiece = 256 * kKiB;
  room.resize(kPiece + record_overhead(link) + kMostKept);
  std::uint8_t* const start = room.data();
  std::uint8_t* out = start;
  std::uint32_t next = from;
  for (; next < to && out < start + kPiece; ++next) {
    const IndexEntry& packet = entry(next);
    if (packet.kind() != IndexEntry::Kind::kWhole) {
      out += rebuild(packet, out);
    } else {
      const Bytes stored = stored_record(packet);
      out = std::copy(stored.begin(), stored.end(), out);
    }
  }
  return {{start, out}, next - from};
}

}  // namespace rocesniff::store
