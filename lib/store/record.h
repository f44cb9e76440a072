#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/frame.h"

// Nanosecond pcap, as the journal holds it and the files have it. Native InfiniBand goes inside ERF, which is what
// ibdump writes and Wireshark opens.
namespace rocesniff::store {

using Bytes = std::span<const std::uint8_t>;

struct RecordHeader {
  std::uint32_t seconds;
  std::uint32_t nanoseconds;
  std::uint32_t kept;
  std::uint32_t wire_length;

  static RecordHeader at(const std::uint8_t* record) {
    RecordHeader header;
    std::memcpy(&header, record, sizeof header);
    return header;
  }
  Nanos time() const { return seconds * kSecond + nanoseconds; }
  std::size_t record_size() const { return sizeof(RecordHeader) + kept; }
};
static_assert(sizeof(RecordHeader) == 16, "this struct is written to disk as it is");

inline constexpr std::size_t kFileHeaderSize = 24;
inline constexpr std::size_t kErfHeaderSize = 16;
// No RDMA packet comes near this; it lets any record fit the smallest block, and ERF's 16-bit length.
inline constexpr std::uint32_t kMostKept = 65'000;

constexpr std::size_t record_overhead(wire::Link link) {
  return sizeof(RecordHeader) + (link == wire::Link::kInfiniBand ? kErfHeaderSize : 0);
}

// Headers are 54 to 94 bytes long. Three overlapping moves copy any of those with no call and no branch to mispredict.
inline void copy_headers(std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  constexpr std::size_t kMove = 32;
  if (size - kMove > 2 * kMove) {
    std::memcpy(to, from, size);
    return;
  }
  const std::size_t last = size - kMove;
  std::memcpy(to, from, kMove);
  std::memcpy(to + last / 2, from + last / 2, kMove);
  std::memcpy(to + last, from + last, kMove);
}

// Whole records, back to back.
struct Records {
  Bytes bytes;
  std::size_t count = 0;

  // As many of the first as fit in `limit` bytes.
  Records first(std::uint64_t limit) const;
  Records after(const Records& head) const { return {bytes.subspan(head.bytes.size()), count - head.count}; }
};

// Writes record_overhead() + frame.captured bytes. The frame's time is system time.
void encode_record(wire::Link link, const wire::Frame& frame, std::uint8_t* out);
wire::Frame decode_record(wire::Link link, const std::uint8_t* record);

}  // namespace rocesniff::store
