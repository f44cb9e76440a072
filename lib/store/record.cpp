#include "rocesniff/store/record.h"

#include <endian.h>

#include <algorithm>

namespace rocesniff::store {
namespace {

struct ErfHeader {
  std::uint64_t time;  // Little-endian: seconds, then a binary fraction.
  std::uint8_t type = 21;
  std::uint8_t flags = 0x04;  // The records' lengths vary.
  std::uint16_t record_length;
  std::uint16_t losses = 0;
  std::uint16_t wire_length;
};
static_assert(sizeof(ErfHeader) == kErfHeaderSize, "this struct is written to disk as it is");

}  // namespace

Records Records::first(std::uint64_t limit) const {
  if (bytes.size() <= limit) return *this;
  std::size_t size = 0;
  for (std::size_t taken = 0;; ++taken) {
    const std::size_t end = size + RecordHeader::at(&bytes[size]).record_size();
    if (end > limit) return {bytes.first(size), taken};
    size = end;
  }
}

void encode_record(wire::Link link, const wire::Frame& frame, std::uint8_t* out) {
  const auto time = static_cast<std::uint64_t>(std::max<Nanos>(frame.time, 0));
  RecordHeader header{static_cast<std::uint32_t>(time / kSecond), static_cast<std::uint32_t>(time % kSecond),
                      frame.captured, std::max(frame.wire_length, frame.captured)};
  if (link == wire::Link::kInfiniBand) {
    // Wireshark takes the time from here; rounding up makes it read back the same nanosecond.
    const std::uint64_t fraction = ((std::uint64_t{header.nanoseconds} << 32) + kSecond - 1) / kSecond;
    const ErfHeader erf{.time = htole64(std::uint64_t{header.seconds} << 32 | fraction),
                        .record_length = htobe16(header.kept + kErfHeaderSize),
                        .wire_length = htobe16(std::min<std::uint32_t>(header.wire_length, 0xffff))};
    std::memcpy(out + sizeof header, &erf, sizeof erf);
    header.kept += kErfHeaderSize;
    header.wire_length += kErfHeaderSize;
  }
  std::memcpy(out, &header, sizeof header);
  if (frame.captured > 0) copy_headers(out + record_overhead(link), frame.data, frame.captured);
}

wire::Frame decode_record(wire::Link link, const std::uint8_t* record) {
  const RecordHeader header = RecordHeader::at(record);
  const auto wrapper = static_cast<std::uint32_t>(record_overhead(link) - sizeof header);
  return {record + record_overhead(link), header.time(), header.kept - wrapper, header.wire_length - wrapper};
}

}  // namespace rocesniff::store
