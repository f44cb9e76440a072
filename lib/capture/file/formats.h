#pragma once

#include <algorithm>

#include "rocesniff/capture/file/format.h"
#include "rocesniff/wire/bytes.h"

// What the parsers of the file formats share.
namespace rocesniff::capture {

// Each gives null unless `start` is the start of its format.
std::unique_ptr<Format> detect_pcap(std::span<const std::uint8_t> start);
std::unique_ptr<Format> detect_pcapng(std::span<const std::uint8_t> start);
std::unique_ptr<Format> detect_erf(std::span<const std::uint8_t> start);

// Reads the numbers of a file that a host of either byte order wrote.
struct ByteOrder {
  bool swapped = false;

  std::uint16_t u16(const std::uint8_t* at) const {
    return swapped ? wire::load16(at) : wire::load_native<std::uint16_t>(at);
  }
  std::uint32_t u32(const std::uint8_t* at) const {
    return swapped ? wire::load32(at) : wire::load_native<std::uint32_t>(at);
  }
  std::uint64_t u64(const std::uint8_t* at) const {
    return swapped ? wire::load64(at) : wire::load_native<std::uint64_t>(at);
  }
};

// Each record's place depends on the one before, so cache misses would come one after another. Most are of one size.
inline void prefetch_records(std::span<const std::uint8_t> bytes, std::size_t next, std::size_t record_size) {
  constexpr std::size_t kCacheLine = 64;
  const std::size_t ahead = next + std::max(3 * record_size, 16 * kCacheLine);
  if (ahead + kCacheLine >= bytes.size()) return;
  __builtin_prefetch(bytes.data() + ahead);
  __builtin_prefetch(bytes.data() + ahead + kCacheLine);
}

// A link type as files name it, and the way from its records to frames that wire::decode() reads.
class LinkType {
 public:
  static constexpr std::uint16_t kErf = 197;

  explicit LinkType(std::uint16_t number);

  bool readable() const { return wrapper_ != Wrapper::kUnreadable; }
  std::string why_unreadable() const;

  // Takes off what comes before the frame proper, and says what is left. `other` stands in for a link we cannot read.
  wire::Link unwrap(wire::Frame& frame, wire::Link other) const {
    frame.wire_length = std::max(frame.wire_length, frame.captured);
    return wrapper_ == Wrapper::kNone ? link_ : strip(frame).value_or(other);
  }

 private:
  enum class Wrapper : std::uint8_t { kNone, kErf, kAddressFamily, kUnreadable };

  std::optional<wire::Link> strip(wire::Frame& frame) const;

  std::uint16_t number_;
  wire::Link link_ = wire::Link::kEthernet;
  Wrapper wrapper_ = Wrapper::kNone;
};

// Takes off an ERF record's headers and padding. Nothing if it holds no frame that we read.
std::optional<wire::Link> strip_erf(wire::Frame& frame);

}  // namespace rocesniff::capture
