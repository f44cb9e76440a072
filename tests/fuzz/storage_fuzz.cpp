// An input is a series of packets: a control byte, an opcode, a length, and that many bytes after the BTH.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "rocesniff/storage/command_tracker.h"
#include "rocesniff/wire/build.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::storage {
namespace {

bool check_exchange(const Exchange& exchange) {
  if (std::min({exchange.network, exchange.transfer, exchange.target, exchange.after_data}) < 0) std::abort();
  return exchange.id % 2 == 0;
}

void give_packet(CommandTracker& tracker, const Arrival& arrival, std::uint8_t opcode, wire::Bytes rest, bool cut) {
  // The frame ends with its last captured byte, so that a read past that is caught.
  std::vector<std::uint8_t> payload(rest.begin(), rest.end());
  payload.resize(rest.size() + (cut ? 64 : 0));
  const wire::PacketSpec spec{.headers = {.bth = {.opcode = wire::op::kSendOnly, .dest_qp = 9}}, .payload = payload};
  std::vector<std::uint8_t> bytes = wire::build(spec);
  const auto wire_length = static_cast<std::uint32_t>(bytes.size());
  bytes[wire::built_payload_offset(spec) - wire::kBthSize] = opcode;
  bytes.resize(wire::built_payload_offset(spec) + rest.size());
  bytes.shrink_to_fit();
  const wire::Frame frame{bytes.data(), 0, static_cast<std::uint32_t>(bytes.size()), wire_length};
  if (!tracker.wants(arrival.slot, opcode)) return;
  const Decoded* decoded = tracker.consume(arrival, frame, wire::decode(frame));
  if (decoded != nullptr && decoded->completed) check_exchange(*decoded->completed);
}

void follow_packets(wire::Bytes input) {
  CommandTracker tracker;
  Arrival arrival;
  while (input.size() >= 3) {
    const unsigned control = input[0];
    const wire::Bytes rest = input.subspan(3, std::min<std::size_t>(input[2], input.size() - 3));
    arrival.side = control & 1;
    arrival.slot = control >> 1 & 1;
    arrival.acknowledged = (control & 4) != 0;
    arrival.time += (input[1] - 32) * kMicrosecond;
    give_packet(tracker, arrival, input[1] & 0x1f, rest, (control & 8) != 0);
    switch (control >> 4) {
      case 1: tracker.missed(arrival.slot, arrival.side); break;
      case 2: tracker.merge(arrival.slot, arrival.slot ^ 1); break;
      case 3: tracker.forget(arrival.slot); break;
      case 4: tracker.expect(arrival.slot, kProtocols[input[2] % kProtocols.size()]->name); break;
      case 5: arrival.network += kMillisecond; break;
      case 6:
        tracker.judge_waiting_on(arrival.slot, arrival.time, arrival.network,
                                 [](const Waiting& waiting) { return check_exchange(waiting.exchange); });
        break;
      default: break;
    }
    const ConnectionSummary* summary = tracker.summary(arrival.slot);
    if (summary != nullptr && summary->unanswered + summary->latency.samples > summary->all_commands()) std::abort();
    input = input.subspan(3 + rest.size());
  }
}

}  // namespace
}  // namespace rocesniff::storage

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rocesniff::storage::follow_packets({data, size});
  return 0;
}
