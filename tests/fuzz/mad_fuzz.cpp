#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/mad_privacy.h"
#include "rocesniff/wire/print/printer.h"

namespace rocesniff::wire {
namespace {

void check_mad(Bytes mad) {
  if (const auto message = parse_cm(mad)) {
    const MadBytes rebuilt = build_cm(*message);
    if (build_cm(parse_cm(rebuilt).value()) != rebuilt) std::abort();
  }

  if (MadBytes kept, twice; copy_decoded_parts(mad, kept)) {
    copy_decoded_parts(Bytes(kept).first(std::min(mad.size(), kMadSize)), twice);
    if (twice != kept) std::abort();
  }

  // The frame ends with the datagram, so that a read past its end is caught.
  const Route route{.encap = Encap::kInfiniBand, .src = Address::from_lid(4), .dst = Address::from_lid(14)};
  const PacketSpec spec{.route = route, .headers = {.bth = {.opcode = kUdSendOnly, .dest_qp = 1}}, .payload = mad};
  std::vector<std::uint8_t> bytes = build(spec);
  bytes.resize(built_payload_offset(spec) + mad.size());
  bytes.shrink_to_fit();
  const Frame frame = Frame::whole(bytes);
  const DecodeOptions options{.link = Link::kInfiniBand};
  const Packet packet = decode(frame, options);

  AddressBook book;
  book.learn(frame, packet);
  for (const PrintStyle style : {PrintStyle::kTerse, PrintStyle::kVerbose, PrintStyle::kJson}) {
    PacketPrinter printer(style, book);
    printer.print({}, frame, packet, options);
    if (style == PrintStyle::kJson && !nlohmann::json::accept(printer.text())) std::abort();
    printer.print_addresses();
    const auto is_control = [](unsigned char letter) { return letter < ' ' && letter != '\n'; };
    if (std::any_of(printer.text().begin(), printer.text().end(), is_control)) std::abort();
  }
}

}  // namespace
}  // namespace rocesniff::wire

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rocesniff::wire::check_mad({data, std::min<std::size_t>(size, 1024)});
  return 0;
}
