#include "setup/replay_file.h"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "rocesniff/base/error.h"
#include "rocesniff/base/units.h"

namespace rocesniff::simnic {
namespace {

constexpr std::uint64_t kLargestReplay = 4 * kGiB;

// The InfiniBand packet in an ERF record; empty if it holds something else.
std::span<const std::uint8_t> inside_erf(std::span<const std::uint8_t> record) {
  constexpr std::size_t kHeader = 16, kType = 8, kWireLength = 14, kExtension = 8;
  constexpr std::uint8_t kMore = 0x80, kInfiniBand = 21;
  if (record.size() < kHeader || (record[kType] & ~kMore) != kInfiniBand) return {};
  std::size_t start = kHeader;
  for (bool more = (record[kType] & kMore) != 0; more; start += kExtension) {
    if (record.size() < start + kExtension) return {};
    more = (record[start] & kMore) != 0;
  }
  const std::size_t length = std::size_t{record[kWireLength]} << 8 | record[kWireLength + 1];
  return record.subspan(start, std::min(length, record.size() - start));
}

}  // namespace

traffic::Recording read_replay_file(const std::string& path) {
  std::error_code error;
  // The launcher and the card each read it, so a pipe will not do.
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw Error(fmt::format("cannot replay {}: {}; it must be a regular file", path, error.message()));
  if (size > kLargestReplay)
    throw Error(
        fmt::format("cannot replay {}: it is held in memory, so at most {}", path, format_size(kLargestReplay)));

  char problem[PCAP_ERRBUF_SIZE] = "";
  const std::unique_ptr<pcap_t, decltype(&pcap_close)> file(
      pcap_open_offline_with_tstamp_precision(path.c_str(), PCAP_TSTAMP_PRECISION_NANO, problem), pcap_close);
  if (!file) throw Error(fmt::format("cannot replay {}: {}", path, problem));
  const int link = pcap_datalink(file.get());
  if (link != DLT_EN10MB && link != DLT_ERF && link != DLT_INFINIBAND) {
    throw Error(fmt::format("cannot replay {}: a card delivers Ethernet or InfiniBand, and this is {}", path,
                            pcap_datalink_val_to_description_or_dlt(link)));
  }

  traffic::Recording recording(link == DLT_EN10MB ? wire::Link::kEthernet : wire::Link::kInfiniBand);
  pcap_pkthdr* header = nullptr;
  const std::uint8_t* data = nullptr;
  int result = 0;
  while ((result = pcap_next_ex(file.get(), &header, &data)) == 1) {
    std::span<const std::uint8_t> frame(data, header->caplen);
    if (link == DLT_ERF) frame = inside_erf(frame);
    const Nanos seconds = static_cast<std::uint32_t>(header->ts.tv_sec);
    if (!frame.empty()) recording.add(seconds * kSecond + header->ts.tv_usec, frame);
  }
  if (result != PCAP_ERROR_BREAK) throw Error(fmt::format("cannot replay {}: {}", path, pcap_geterr(file.get())));
  return recording;
}

}  // namespace rocesniff::simnic
