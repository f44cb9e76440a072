#include "rocesniff/traffic/stream.h"

namespace rocesniff::traffic {

void Tally::count(const Traits& packet, std::uint32_t length) {
  Way& way = packet.sent ? sent : received;
  ++way.packets;
  way.bytes += length;
  way.cnps += packet.cnp ? 1 : 0;
  way.marked += packet.marked ? 1 : 0;
}

Tally operator+(const Tally& a, const Tally& b) {
  const auto add = [](const Tally::Way& x, const Tally::Way& y) {
    return Tally::Way{x.packets + y.packets, x.bytes + y.bytes, x.cnps + y.cnps, x.marked + y.marked};
  };
  return {add(a.received, b.received), add(a.sent, b.sent)};
}

std::uint64_t Stream::skip(std::uint64_t most, Nanos until) {
  std::uint8_t nowhere = 0;
  Slot slot{&nowhere, 0, 0, 0};
  std::uint64_t skipped = 0;
  while (skipped < most && fill({&slot, 1}, until) == 1) ++skipped;
  return skipped;
}

}  // namespace rocesniff::traffic
