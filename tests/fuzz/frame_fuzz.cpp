#include <cstdlib>
#include <vector>

#include "rocesniff/wire/build.h"
#include "rocesniff/wire/envelope.h"
#include "rocesniff/wire/icmp.h"
#include "rocesniff/wire/print/printer.h"
#include "rocesniff/wire/select.h"

namespace rocesniff::wire {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void print_and_select(const Frame& frame, const Packet& packet, const DecodeOptions& options) {
  AddressBook book;
  book.learn(frame, packet);
  for (const PrintStyle style : {PrintStyle::kTerse, PrintStyle::kVerbose, PrintStyle::kJson}) {
    PacketPrinter(style, book).print({}, frame, packet, options);
  }
  const PacketSelector selector{.hosts = {{Address::from_lid(4)}}, .qps = {0x12a}};
  selector.matches_hosts(frame, packet);
  selector.matches_qps(frame, packet);
}

void check_frame(Link link, Bytes bytes) {
  const Frame frame = Frame::whole(bytes);
  const DecodeOptions options{.link = link, .local = LocalIdentity{.macs = {Mac{2, 0, 0, 0, 0, 1}}}};
  const Packet packet = decode(frame, options);
  // The fast path and the general walk must agree.
  const Envelope envelope = open_envelope(frame, link);
  require(packet.kind == envelope.kind);
  const InnerFrame inner = innermost(frame, link);
  require(inner.frame.data + inner.frame.captured <= bytes.data() + bytes.size());
  require(!icmp_error(frame, packet) || packet.kind == FrameKind::kNotRdma);
  if (packet.kind != FrameKind::kPacket) return;
  require(packet.bth_offset == envelope.bth_offset && packet.has(Packet::kCut) == (envelope.readable < envelope.end));
  const Packet unwrapped = decode(inner.frame, {.link = inner.link});
  constexpr int kFromWrappers = Packet::kHasVni | Packet::kHasVlan | Packet::kCongested;
  require(unwrapped.kind == packet.kind && unwrapped.icrc == packet.icrc &&
          (unwrapped.flags | kFromWrappers) == (packet.flags | kFromWrappers));
  print_and_select(frame, packet, options);

  std::vector<std::uint8_t> copy(bytes.begin(), bytes.end());
  require(reseal(copy, link) == (packet.icrc != Icrc::kUnchecked));
  require(decode(Frame::whole(copy), options).icrc != Icrc::kBad);
}

}  // namespace
}  // namespace rocesniff::wire

// The first byte chooses the link.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using enum rocesniff::wire::Link;
  constexpr std::array kLinks{kEthernet, kInfiniBand, kRawIp, kLinuxCooked, kLinuxCooked2};
  if (size > 0) rocesniff::wire::check_frame(kLinks[data[0] % kLinks.size()], {data + 1, size - 1});
  return 0;
}
