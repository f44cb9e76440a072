// pcapng (draft-ietf-opsawg-pcapng): sections of blocks, each section with its own byte order and interfaces.

#include <fmt/core.h>

#include <vector>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/capture/file/formats.h"

namespace rocesniff::capture {
namespace {

constexpr std::uint32_t kSectionBlock = 0x0a0d0d0a;
constexpr std::uint32_t kInterfaceBlock = 1;
constexpr std::uint32_t kOldPacketBlock = 2;
constexpr std::uint32_t kSimplePacketBlock = 3;
constexpr std::uint32_t kPacketBlock = 6;
constexpr std::uint32_t kByteOrderMagic = 0x1a2b3c4d;
constexpr std::size_t kBlockFraming = 12;  // The type, and the length at both ends.
constexpr std::size_t kMaxInterfaces = 65536;

struct PcapngInterface {
  __extension__ using Wide = __int128;

  LinkType link_type;
  std::uint32_t snap_length = 0;
  Wide ticks_per_second = 1'000'000;
  std::int64_t offset_seconds = 0;

  void set_resolution(std::uint8_t code) {
    const int base = (code & 0x80) != 0 ? 2 : 10;
    ticks_per_second = 1;
    for (int n = code & 0x7f; n > 0 && ticks_per_second <= UINT64_MAX; --n) ticks_per_second *= base;
  }

  Nanos time(std::uint64_t ticks) const {
    Wide nanos = ticks;
    if (ticks_per_second == 1'000'000) {
      nanos *= kMicrosecond;
    } else if (ticks_per_second != kSecond) {
      nanos = nanos * kSecond / ticks_per_second;
    }
    // The range of pcap's own times, within which no later sum or difference can overflow.
    return static_cast<Nanos>(std::clamp<Wide>(nanos + Wide{offset_seconds} * kSecond, 0, Wide{UINT32_MAX} * kSecond));
  }
};

class Pcapng final : public Format {
 public:
  std::size_t parse(std::span<const std::uint8_t> bytes, FrameRun& run) override {
    std::size_t at = 0;
    try {
      while (const std::size_t size = take_block(bytes.subspan(at), run)) {
        at += size;
        prefetch_records(bytes, at, size);
      }
    } catch (const Error&) {
      if (run.count == 0) throw;
    }
    return at;
  }

  std::optional<std::string> finish() override {
    if (!unreadable_) return std::nullopt;
    if (!any_readable_) throw Error(unreadable_->why_unreadable());
    return fmt::format("{} counted as not RDMA, since {}", count_of(unreadable_frames_, "frame"),
                       unreadable_->why_unreadable());
  }

  bool within_record() const override { return to_skip_ > 0; }

 private:
  // Returns the bytes that it is done with: 0 if the block has to wait.
  std::size_t take_block(std::span<const std::uint8_t> bytes, FrameRun& run) {
    if (to_skip_ > 0) return skip(bytes.size());
    if (bytes.size() < kBlockFraming) return 0;
    const std::uint32_t type = order_.u32(bytes.data());
    if (type == kSectionBlock) start_section(&bytes[8]);
    const std::uint32_t size = order_.u32(&bytes[4]);
    const bool needed = type == kPacketBlock || (type >= kInterfaceBlock && type <= kSimplePacketBlock);
    if (size < kBlockFraming || size % 4 != 0 || (needed && size > kMaxRecordSize)) {
      throw Error(fmt::format("a pcapng block claims to be {} bytes long", size));
    }
    if (!needed) {
      to_skip_ = size;  // Names and secrets can be longer than any buffer.
      return skip(bytes.size());
    }
    if (size > bytes.size()) return 0;
    if (order_.u32(&bytes[size - 4]) != size) throw Error("the two lengths of a pcapng block differ");
    const std::span<const std::uint8_t> body = bytes.subspan(8, size - kBlockFraming);
    if (type != kInterfaceBlock) return add_packet(type, body, run) ? size : 0;
    add_interface(body);
    return size;
  }

  std::size_t skip(std::size_t available) {
    const std::size_t size = std::min(to_skip_, available);
    to_skip_ -= size;
    return size;
  }

  void start_section(const std::uint8_t* magic) {
    order_.swapped = ByteOrder{}.u32(magic) != kByteOrderMagic;
    if (order_.u32(magic) != kByteOrderMagic) throw Error("a pcapng section has no byte-order mark");
    interfaces_.clear();
  }

  void add_interface(std::span<const std::uint8_t> body) {
    constexpr std::uint16_t kResolutionOption = 9;
    constexpr std::uint16_t kOffsetOption = 14;
    if (body.size() < 8) throw Error("a pcapng interface block is too short");
    if (interfaces_.size() == kMaxInterfaces) throw Error(fmt::format("it has over {} interfaces", kMaxInterfaces));
    PcapngInterface interface { LinkType(order_.u16(body.data())), order_.u32(&body[4]) };
    for (std::size_t at = 8; at + 4 <= body.size();) {
      const std::uint16_t code = order_.u16(&body[at]);
      const std::size_t length = order_.u16(&body[at + 2]);
      at += 4;
      if (code == 0 || length > body.size() - at) break;
      if (code == kResolutionOption && length == 1) interface.set_resolution(body[at]);
      if (code == kOffsetOption && length == 8)
        interface.offset_seconds = static_cast<std::int64_t>(order_.u64(&body[at]));
      at += (length + 3) & ~std::size_t{3};
    }
    any_readable_ |= interface.link_type.readable();
    interfaces_.push_back(interface);
  }

  bool add_packet(std::uint32_t type, std::span<const std::uint8_t> body, FrameRun& run) {
    const std::size_t header_size = type == kSimplePacketBlock ? 4 : 20;
    if (body.size() < header_size) throw Error("a pcapng packet block is too short");
    const auto room = static_cast<std::uint32_t>(body.size() - header_size);
    const std::uint32_t index = type == kPacketBlock      ? order_.u32(body.data())
                                : type == kOldPacketBlock ? order_.u16(body.data())
                                                          : 0;
    if (index >= interfaces_.size())
      throw Error(fmt::format("a packet is on interface {}, which is not described", index));
    const PcapngInterface& interface = interfaces_[index];

    wire::Frame frame{.data = body.data() + header_size, .wire_length = order_.u32(&body[header_size - 4])};
    if (type == kSimplePacketBlock) {
      frame.time = last_time_;  // It has none of its own.
      frame.captured = std::min({frame.wire_length, room, interface.snap_length != 0 ? interface.snap_length : room});
    } else {
      frame.time = interface.time(std::uint64_t{order_.u32(&body[4])} << 32 | order_.u32(&body[8]));
      frame.captured = order_.u32(&body[12]);
      if (frame.captured > room) throw Error("a packet is longer than its pcapng block");
    }
    if (any_readable_) {
      for (; held_back_ > 0; --held_back_) {
        if (!run.add({.data = frame.data, .time = frame.time}, run.link)) return false;
      }
      const wire::Link link = interface.link_type.unwrap(frame, run.link);
      if (!run.add(frame, link)) return false;
    } else {
      ++held_back_;
    }
    last_time_ = frame.time;
    if (!interface.link_type.readable()) {
      unreadable_ = interface.link_type;
      ++unreadable_frames_;
    }
    return true;
  }

  ByteOrder order_;
  std::vector<PcapngInterface> interfaces_;
  std::size_t to_skip_ = 0;
  Nanos last_time_ = 0;
  bool any_readable_ = false;
  std::optional<LinkType> unreadable_;
  std::uint64_t unreadable_frames_ = 0;
  std::uint64_t held_back_ = 0;  // Until a readable interface turns up; a file with none gives only an error.
};

}  // namespace

std::unique_ptr<Format> detect_pcapng(std::span<const std::uint8_t> start) {
  if (start.size() < sizeof kSectionBlock || ByteOrder{}.u32(start.data()) != kSectionBlock) return nullptr;
  if (start.size() < Format::kProbeSize) throw Error("it ends inside the pcapng section header, before any packet");
  return std::make_unique<Pcapng>();
}

}  // namespace rocesniff::capture
