#include "rocesniff/capture/file/formats.h"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <string_view>

#include "rocesniff/base/error.h"

namespace rocesniff::capture {
namespace {

struct ForeignMagic {
  std::string_view magic;
  std::string_view explanation;
};

constexpr ForeignMagic kForeignMagics[] = {
    {"\xfd"
     "7zXZ",
     "it is compressed with xz. Pipe it in with `xzcat`"},
    {"BZh", "it is compressed with bzip2. Pipe it in with `bzcat`"},
    {"\x04\x22\x4d\x18", "it is compressed with lz4. Pipe it in with `lz4cat`"},
    {"\x1f\x8b\x08", "it is compressed twice. Pipe it in with `zcat`"},
    {"PK\x03\x04", "it is a zip archive. Unpack it first"},
    {"GMBU", "it is a Network Monitor capture. Convert it with `editcap`"},
    {"snoop", "it is a snoop capture. Convert it with `editcap`"},
    {"version https://git-lfs", "it is a Git LFS pointer. Fetch the capture with `git lfs pull`"},
};

std::string_view why_not_a_capture(std::span<const std::uint8_t> start) {
  if (start.empty()) return "it is empty";
  const std::string_view bytes(reinterpret_cast<const char*>(start.data()), std::min<std::size_t>(start.size(), 256));
  for (const ForeignMagic& foreign : kForeignMagics) {
    if (bytes.starts_with(foreign.magic)) return foreign.explanation;
  }
  const bool text = std::all_of(bytes.begin(), bytes.end(), [](unsigned char c) {
    return c >= ' ' || c == '\n' || c == '\r' || c == '\t' || c == '\x1b';
  });
  if (text)
    return "it is text, not a capture. Save packets with `tcpdump -w FILE`, or convert a hex dump with `text2pcap`";
  return "it is not a capture: it starts as none of pcap, pcapng and ERF do";
}

}  // namespace

std::unique_ptr<Format> Format::detect(std::span<const std::uint8_t> start) {
  for (const auto detect_one : {detect_pcap, detect_pcapng, detect_erf}) {
    if (std::unique_ptr<Format> format = detect_one(start)) return format;
  }
  throw Error(std::string(why_not_a_capture(start)));
}

LinkType::LinkType(std::uint16_t number) : number_(number) {
  switch (number) {
    case DLT_EN10MB:
    case DLT_LINUX_SLL:
    case DLT_LINUX_SLL2:
    case DLT_INFINIBAND:
    case static_cast<std::uint16_t>(wire::Link::kRawIp): link_ = static_cast<wire::Link>(number); break;
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6: link_ = wire::Link::kRawIp; break;
    case DLT_NULL:
    case DLT_LOOP: wrapper_ = Wrapper::kAddressFamily; break;
    case kErf: wrapper_ = Wrapper::kErf; break;
    default: wrapper_ = Wrapper::kUnreadable;
  }
}

std::string LinkType::why_unreadable() const {
  if (number_ == DLT_IPOIB) {
    return "link type 242 (IPoIB) holds only the kernel's IP traffic, never RDMA. Capture InfiniBand with ibdump";
  }
  const char* name = pcap_datalink_val_to_name(number_);
  return fmt::format("link type {} ({}) is not supported: only Ethernet, InfiniBand, ERF, Linux cooked and raw IP are",
                     number_, name != nullptr ? name : "unknown");
}

std::optional<wire::Link> LinkType::strip(wire::Frame& frame) const {
  constexpr std::uint32_t kFamilySize = 4;
  if (wrapper_ == Wrapper::kErf) {
    if (const std::optional<wire::Link> link = strip_erf(frame)) return link;
  } else if (wrapper_ == Wrapper::kAddressFamily && frame.captured >= kFamilySize) {
    frame = {frame.data + kFamilySize, frame.time, frame.captured - kFamilySize, frame.wire_length - kFamilySize};
    return wire::Link::kRawIp;
  }
  frame.captured = 0;
  return std::nullopt;
}

}  // namespace rocesniff::capture
