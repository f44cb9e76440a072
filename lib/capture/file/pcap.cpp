// The classic pcap format: a file header, then a header and the bytes of each frame.

#include <fmt/core.h>

#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/capture/file/formats.h"

namespace rocesniff::capture {
namespace {

struct PcapVariant {
  std::uint32_t magic;
  Nanos tick;
  std::size_t record_header_size;
};

constexpr PcapVariant kPcapVariants[] = {
    {0xa1b2c3d4, kMicrosecond, 16},
    {0xa1b23c4d, 1, 16},
    {0xa1b2cd34, kMicrosecond, 24},  // Kuznetzov's, which adds the interface.
};

class Pcap final : public Format {
 public:
  static constexpr std::size_t kFileHeaderSize = 24;

  Pcap(const PcapVariant& variant, ByteOrder order, LinkType link_type)
      : variant_(variant), order_(order), link_type_(link_type) {}

  std::size_t parse(std::span<const std::uint8_t> bytes, FrameRun& run) override {
    std::size_t at = std::exchange(header_left_, 0);
    while (bytes.size() - at >= variant_.record_header_size) {
      const std::uint8_t* record = bytes.data() + at;
      wire::Frame frame{
          .data = record + variant_.record_header_size,
          .time = order_.u32(record) * kSecond + order_.u32(record + 4) * variant_.tick,
          .captured = order_.u32(record + 8),
          .wire_length = order_.u32(record + 12),
      };
      const bool zeros = frame.captured == 0 && frame.wire_length == 0 && frame.time == 0;
      if (frame.captured > kMaxRecordSize || zeros) [[unlikely]] {
        if (run.count > 0) break;
        if (zeros) throw Error("only zeros follow, as after a crash of the host that wrote it");
        throw Error(fmt::format("a record claims to be {} bytes long", frame.captured));
      }
      const std::size_t end = at + variant_.record_header_size + frame.captured;
      if (end > bytes.size()) break;
      prefetch_records(bytes, end, end - at);
      const wire::Link link = link_type_.unwrap(frame, run.link);
      if (!run.add(frame, link)) break;
      at = end;
    }
    return at;
  }

 private:
  PcapVariant variant_;
  ByteOrder order_;
  LinkType link_type_;
  std::size_t header_left_ = kFileHeaderSize;
};

static_assert(Pcap::kFileHeaderSize <= Format::kProbeSize, "detect_pcap() reads the whole file header");

}  // namespace

std::unique_ptr<Format> detect_pcap(std::span<const std::uint8_t> start) {
  if (start.size() < sizeof(std::uint32_t)) return nullptr;
  for (const PcapVariant& variant : kPcapVariants) {
    for (const ByteOrder order : {ByteOrder{false}, ByteOrder{true}}) {
      if (order.u32(start.data()) != variant.magic) continue;
      if (start.size() < Pcap::kFileHeaderSize) throw Error("it ends inside the pcap file header, before any packet");
      // The upper half of the field describes the FCS, which the decoder finds by itself.
      const LinkType link_type(static_cast<std::uint16_t>(order.u32(&start[20])));
      if (!link_type.readable()) throw Error(link_type.why_unreadable());
      return std::make_unique<Pcap>(variant, order, link_type);
    }
  }
  return nullptr;
}

}  // namespace rocesniff::capture
