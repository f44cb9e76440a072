#include "bundle/headers_only.h"

#include "rocesniff/base/error.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/store/journal/cut.h"
#include "rocesniff/store/pcap_output.h"

namespace rocesniff::tool {

void copy_headers(const std::string& from, const std::string& to, std::uint16_t udp_port) {
  constexpr std::size_t kEthernetHeader = 14;
  constexpr std::size_t kPauseFrame = 128;  // With a mirror's wrapping.
  const store::Cut cut(std::nullopt);
  store::Cut::Scratch scratch;
  capture::Merge input({from}, {.decode = wire::DecodeOptions{.udp_port = udp_port}});
  std::optional<store::PcapOutput> output;
  while (const std::optional<capture::FileBatch> batch = input.next()) {
    if (!output) output.emplace(to, batch->link);
    if (batch->link != output->link()) throw Error(from + " mixes link types. Bundle each by itself");
    for (std::size_t i = 0; i < batch->frames.size(); ++i) {
      const wire::Frame& frame = batch->frames[i];
      const wire::Packet& packet = batch->packets[i];
      const std::size_t most = packet.kind == wire::FrameKind::kPause ? kPauseFrame : kEthernetHeader;
      const store::Bytes kept = packet.kind == wire::FrameKind::kPacket
                                    ? cut.kept(frame, packet, scratch)
                                    : frame.bytes().first(std::min<std::size_t>(frame.captured, most));
      output->add({kept.data(), frame.time, static_cast<std::uint32_t>(kept.size()), frame.wire_length});
    }
  }
  (output ? *output : output.emplace(to, wire::Link::kEthernet)).finish();
}

}  // namespace rocesniff::tool
