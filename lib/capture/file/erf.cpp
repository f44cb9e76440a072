// Endace's record format. ibdump puts one record in each pcap record; a file of bare records also exists.

#include <fmt/core.h>

#include "rocesniff/base/error.h"
#include "rocesniff/capture/file/formats.h"

namespace rocesniff::capture {
namespace {

constexpr std::uint32_t kErfHeaderSize = 16;
constexpr std::uint32_t kErfExtensionSize = 8;
constexpr std::uint8_t kErfMoreHeaders = 0x80;
constexpr std::uint8_t kErfProvenance = 27;
constexpr std::uint8_t kErfPadding = 48;

struct ErfType {
  std::uint8_t type;
  wire::Link link;
  std::uint32_t padding;
};

constexpr ErfType kErfTypes[] = {
    {21, wire::Link::kInfiniBand, 0}, {2, wire::Link::kEthernet, 2},  {11, wire::Link::kEthernet, 2},
    {16, wire::Link::kEthernet, 2},   {20, wire::Link::kEthernet, 2}, {22, wire::Link::kRawIp, 0},
    {23, wire::Link::kRawIp, 0},
};

class ErfHeader {
 public:
  explicit ErfHeader(std::span<const std::uint8_t> record) : bytes_(record.first<kErfHeaderSize>()) {}

  Nanos time() const {
    const std::uint64_t fixed_point = wire::load_native<std::uint64_t>(bytes_.data());
    const std::uint64_t fraction = ((fixed_point & UINT32_MAX) * kSecond + (1U << 31)) >> 32;
    return static_cast<Nanos>((fixed_point >> 32) * kSecond + fraction);
  }
  std::uint8_t type() const { return bytes_[8] & ~kErfMoreHeaders; }
  bool extended() const { return (bytes_[8] & kErfMoreHeaders) != 0; }
  std::uint32_t record_length() const { return wire::load16(&bytes_[10]); }
  std::uint32_t wire_length() const { return wire::load16(&bytes_[14]); }

  const ErfType* known_type() const {
    for (const ErfType& known : kErfTypes) {
      if (known.type == type()) return &known;
    }
    return nullptr;
  }

 private:
  std::span<const std::uint8_t, kErfHeaderSize> bytes_;
};

class BareErf final : public Format {
 public:
  std::size_t parse(std::span<const std::uint8_t> bytes, FrameRun& run) override {
    std::size_t at = 0;
    while (bytes.size() - at >= kErfHeaderSize) {
      const ErfHeader header(bytes.subspan(at));
      const std::uint32_t size = header.record_length();
      if (size < kErfHeaderSize && run.count == 0)
        throw Error(fmt::format("a record claims to be {} bytes long", size));
      if (size < kErfHeaderSize || size > bytes.size() - at) break;
      wire::Frame frame{&bytes[at], header.time(), size, size};
      const wire::Link link = link_type_.unwrap(frame, run.link);
      if (header.type() != kErfPadding && !run.add(frame, link)) break;
      at += size;
    }
    return at;
  }

 private:
  LinkType link_type_{LinkType::kErf};
};

}  // namespace

// The record length is of no use here: some writers count padding in it that they leave out of the pcap record.
std::optional<wire::Link> strip_erf(wire::Frame& frame) {
  if (frame.captured < kErfHeaderSize) return std::nullopt;
  const ErfHeader header(frame.bytes());
  const ErfType* type = header.known_type();
  if (type == nullptr) return std::nullopt;
  std::uint32_t start = kErfHeaderSize;
  for (bool more = header.extended(); more; start += kErfExtensionSize) {
    if (start >= frame.captured) return std::nullopt;
    more = (frame.data[start] & kErfMoreHeaders) != 0;
  }
  start += type->padding;
  if (start > frame.captured) return std::nullopt;
  frame = {frame.data + start, frame.time, std::min(frame.captured - start, header.wire_length()),
           header.wire_length()};
  return type->link;
}

// Bare records have no magic number, so the first one has to look right.
std::unique_ptr<Format> detect_erf(std::span<const std::uint8_t> start) {
  constexpr std::uint32_t kLongestFrame = 16384;
  constexpr std::uint32_t kMostOverhead = 64;
  if (start.size() < kErfHeaderSize) return nullptr;
  const ErfHeader header(start);
  const bool plausible = (header.known_type() != nullptr || header.type() == kErfProvenance) && start[12] == 0 &&
                         header.wire_length() > 0 && header.wire_length() <= kLongestFrame &&
                         header.record_length() > kErfHeaderSize &&
                         header.record_length() <= header.wire_length() + kMostOverhead;
  return plausible ? std::make_unique<BareErf>() : nullptr;
}

}  // namespace rocesniff::capture
