#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "rocesniff/base/error.h"
#include "samples.h"

namespace rocesniff::wire {
namespace {

template <typename T>
T random_bits(int bits = 8 * sizeof(T)) {
  return static_cast<T>(*rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>()) >> (64 - bits));
}

// Only the headers that the opcode carries are set, since only they can come back.
TransportHeaders random_headers(std::uint8_t opcode) {
  using U8 = std::uint8_t;
  using U32 = std::uint32_t;
  using U64 = std::uint64_t;
  const OpcodeInfo& info = opcode_info(opcode);
  TransportHeaders h;
  h.bth = {opcode,
           random_bits<bool>(1),
           random_bits<bool>(1),
           0,
           random_bits<U8>(4),
           random_bits<std::uint16_t>(),
           random_bits<bool>(1),
           random_bits<bool>(1),
           random_bits<U8>(6),
           random_bits<U32>(24),
           random_bits<bool>(1),
           random_bits<U8>(7),
           random_bits<U32>(24)};
  if (info.has(header::kRdeth)) h.ee_context = random_bits<U32>(24);
  if (info.has(header::kDeth)) h.deth = {random_bits<U32>(), random_bits<U32>(24)};
  if (info.has(header::kXrceth)) h.xrc_srq = random_bits<U32>(24);
  if (info.has(header::kFeth)) h.feth = {random_bits<U8>(2), random_bits<U8>(4)};
  if (info.has(header::kReth)) h.reth = {random_bits<U64>(), random_bits<U32>(), random_bits<U32>()};
  if (info.has(header::kAtomicEth))
    h.atomic = {random_bits<U64>(), random_bits<U32>(), random_bits<U64>(), random_bits<U64>()};
  if (info.has(header::kAeth)) h.aeth = {random_bits<U8>(), random_bits<U32>(24)};
  if (info.has(header::kAtomicAckEth)) h.atomic_original = random_bits<U64>();
  if (info.has(header::kImmediate)) h.immediate = random_bits<U32>();
  if (info.has(header::kIeth)) h.invalidate_rkey = random_bits<U32>();
  if (info.has(header::kCnpReserved)) h.cnp_reserved.fill(random_bits<U8>());
  return h;
}

}  // namespace

RC_GTEST_PROP(Build, ParsingGivesBackWhatWasBuilt, (const Buffer& payload)) {
  const std::vector<Route> routes = all_routes();
  Route route = routes[random_bits<unsigned>() % routes.size()];
  if (!route.src.is_lid()) route.traffic_class = random_bits<std::uint8_t>();
  for (unsigned opcode = random_bits<unsigned>(3); opcode < 256; opcode += 8) {
    TransportHeaders headers = random_headers(opcode);
    const Buffer bytes = build({.route = route, .headers = headers, .payload = payload});
    const Frame frame = Frame::whole(bytes);
    const Packet packet = decode(frame, {.link = route.link()});
    headers.bth.pad_count = -payload.size() & 3;
    RC_ASSERT(packet.kind == FrameKind::kPacket && packet.icrc == Icrc::kGood && packet.encap == route.encap);
    RC_ASSERT(packet.src == route.src && packet.dst == route.dst && packet.traffic_class == route.traffic_class);
    RC_ASSERT(packet.vlan_tci == route.vlan_tci.value_or(0));
    RC_ASSERT(packet.dest_qp == headers.bth.dest_qp && packet.psn == headers.bth.psn);
    RC_ASSERT(packet.dma_length == headers.reth.length);
    RC_ASSERT(!packet.has(Packet::kHasAeth) || packet.syndrome == headers.aeth.syndrome);
    RC_ASSERT(static_cast<bool>(TransportHeaders(parse_headers(transport_bytes(frame, packet)).value()) == headers));
    RC_ASSERT(std::ranges::equal(payload_bytes(frame, packet), payload));
  }
}

TEST(Build, RefusesWhatDoesNotFit) {
  Buffer room(73);
  EXPECT_THROW(build(cnp_for(ipv4_route(), 1), room), Error);
  room.resize(74);
  EXPECT_EQ(build(cnp_for(ipv4_route(), 1), room), 74U);
  const Buffer payload(8192);
  EXPECT_THROW(build({.route = lid_route(), .payload = payload}), Error);
}

TEST(Build, APayloadMayAlreadyLieInPlace) {
  const Buffer payload(64, 0xab);
  PacketSpec spec{.route = ipv4_route(), .payload = payload};
  const Buffer expected = build(spec);
  Buffer frame(built_size(spec), 0xab);
  spec.payload = Bytes(frame).subspan(built_payload_offset(spec), payload.size());
  build(spec, frame);
  EXPECT_EQ(frame, expected);
}

}  // namespace rocesniff::wire
