#include <fmt/core.h>
#include <gtest/gtest.h>

#include "rocesniff/wire/envelope.h"
#include "rocesniff/wire/icmp.h"
#include "samples.h"

namespace rocesniff::wire {
namespace {

const Buffer kMacs = from_hex("020000000002 020000000001");

Buffer in_ipv4(int protocol, const Buffer& content, std::string_view fragment = "4000") {
  const auto ip =
      fmt::format("0800 4500 {:04x} 0001 {} 40 {:02x} 0000 c6336401 c6336402", 20 + content.size(), fragment, protocol);
  return kMacs + from_hex(ip) + content;
}

Buffer tail_of(const Buffer& frame, std::ptrdiff_t start) { return {frame.begin() + start, frame.end()}; }

void expect_sample_write(const Packet& packet) {
  ASSERT_EQ(packet.kind, FrameKind::kPacket);
  EXPECT_EQ(packet.dest_qp, 0x12aU);
  EXPECT_EQ(packet.psn, 7U);
  EXPECT_EQ(packet.dma_length, 5U);
  EXPECT_EQ(packet.payload_length, 5);
  EXPECT_EQ(packet.icrc, Icrc::kGood);
}

}  // namespace

TEST(Decode, ReadsBytesThatTheBuilderDidNotMake) {
  const Packet packet = decoded(kMacs + from_hex("8100 6064 0800 456b 0030 1234 4000 4011 0000 c0000201 c0000202"
                                                 "c123 12b7 001c 0000  1100ffff 0000012a 80fffffe  60000009 00000000"));
  ASSERT_EQ(packet.kind, FrameKind::kPacket);
  EXPECT_EQ(packet.src, address("192.0.2.1"));
  EXPECT_EQ(packet.dst, address("192.0.2.2"));
  EXPECT_EQ(packet.flags, Packet::kHasAeth | Packet::kHasVlan | Packet::kAckRequested | Packet::kCongested);
  EXPECT_EQ(packet.vlan_tci, 0x6064);
  EXPECT_EQ(packet.dscp(), 26);
  EXPECT_EQ(packet.ip_id, 0x1234);
  EXPECT_EQ(packet.udp_source_port, 0xc123);
  EXPECT_EQ(packet.psn, 0xfffffeU);
  EXPECT_EQ(packet.syndrome, kNakSequence);
  EXPECT_EQ(packet.icrc, Icrc::kBad);
}

TEST(Decode, ACutFrameIsMalformedOrUncheckedButNeverBad) {
  for (const Route& route : all_routes()) {
    const Buffer whole = sample_write(route);
    const Packet full = decoded(whole, route.link());
    expect_sample_write(full);
    for (std::ptrdiff_t size = 0; size < full.payload_offset + 8 + 4; ++size) {
      const Packet packet = decoded({whole.begin(), whole.begin() + size}, route.link());
      if (size < full.bth_offset + 12) {
        EXPECT_TRUE(packet.kind == FrameKind::kMalformed ||
                    (size < full.bth_offset && packet.kind == FrameKind::kNotRdma))
            << size;
        continue;
      }
      ASSERT_EQ(packet.kind, FrameKind::kPacket) << size;
      EXPECT_TRUE(packet.has(Packet::kCut));
      EXPECT_EQ(packet.icrc, Icrc::kUnchecked);
      EXPECT_EQ(packet.payload_length, 5);
      EXPECT_EQ(packet.has(Packet::kHasReth), size >= full.payload_offset);
    }
  }
}

TEST(Decode, TrailersAreNotThePacket) {
  for (const Route& route : all_routes())
    expect_sample_write(decoded(sample_write(route) + Buffer(16, 0xee), route.link()));
}

TEST(Decode, SeesThroughTagsAndTunnels) {
  const Buffer inner = sample_write(ipv4_route());
  const Buffer ip = tail_of(inner, 14);
  const Buffer vxlan = in_ipv4(17, from_hex("1234 12b5 0000 0000 08000000 00000100") + inner);
  const std::pair<std::string_view, Buffer> kFrames[] = {
      {"QinQ", kMacs + from_hex("88a8 0001 8100 0002 0800") + ip},
      {"IP in IP", in_ipv4(4, ip)},
      {"GRE", in_ipv4(47, from_hex("0000 0800") + ip)},
      {"GRE with every option", in_ipv4(47, from_hex("b000 6558 00000000 00000001 00000002") + inner)},
      {"ERSPAN I", in_ipv4(47, from_hex("0000 88be") + inner)},
      {"ERSPAN II with an FCS", in_ipv4(47, from_hex("1000 88be 00000001 10000001 00000000") + inner + Buffer(4))},
      {"ERSPAN III", in_ipv4(47, from_hex("1000 22eb 00000001 20000001 00000000 00000000") + inner)},
      {"ERSPAN III, subheader", in_ipv4(47, from_hex("0000 22eb 20000001 00000000 00000001") + Buffer(8) + inner)},
      {"ERSPAN III of IP", in_ipv4(47, from_hex("0000 22eb 20000001 00000000 00000800") + ip)},
      {"VXLAN", vxlan},
      {"mirrored VXLAN", in_ipv4(47, from_hex("0000 88be") + vxlan)},
  };
  for (const auto& [name, frame] : kFrames) {
    SCOPED_TRACE(name);
    expect_sample_write(decoded(frame));
    EXPECT_EQ(decoded(frame).src, address("192.0.2.1"));
    const InnerFrame found = innermost(Frame::whole(frame), Link::kEthernet);
    const Buffer& expected = name == "QinQ" ? frame : found.link == Link::kRawIp ? ip : inner;
    EXPECT_EQ(Buffer(found.frame.data, found.frame.data + found.frame.captured), expected);
  }
  expect_sample_write(decoded(ip, Link::kRawIp));
  expect_sample_write(decoded(Buffer(14) + from_hex("0800") + ip, Link::kLinuxCooked));
  expect_sample_write(decoded(from_hex("0800") + Buffer(18) + ip, Link::kLinuxCooked2));
}

TEST(Decode, AnOverlaysCeAndVniCountButAMirrorsDoNot) {
  const auto marked = [](Buffer frame) { return frame[15] |= 3, frame; };
  const auto in_vxlan = [](const Buffer& inner) {
    return in_ipv4(17, from_hex("1234 12b5 0000 0000 08000000 abcdef00") + inner);
  };
  const auto mirrored = [](const Buffer& inner) { return in_ipv4(47, from_hex("0000 88be") + inner); };
  const Buffer capable = sample_write(ipv4_route());
  Route not_capable = ipv4_route();
  not_capable.traffic_class = 104;

  const Packet packet = decoded(mirrored(marked(in_vxlan(capable))));
  expect_sample_write(packet);
  EXPECT_TRUE(packet.has(Packet::kCongested) && packet.has(Packet::kHasVni));
  EXPECT_EQ(packet.vni, 0xabcdefU);
  EXPECT_FALSE(decoded(marked(mirrored(in_vxlan(capable)))).has(Packet::kCongested));
  EXPECT_FALSE(decoded(marked(in_vxlan(sample_write(not_capable)))).has(Packet::kCongested));
  EXPECT_FALSE(decoded(marked(in_vxlan(mirrored(capable)))).has(Packet::kCongested | Packet::kHasVni));
}

TEST(Decode, GivesTheHopLimit) {
  Buffer ipv4 = sample_write(all_routes()[0]);
  Buffer ipv6 = sample_write(all_routes()[1]);
  ipv4[14 + 8] = 3;
  ipv6[14 + 7] = 200;
  EXPECT_EQ(decoded(ipv4).hop_limit, 3U);
  EXPECT_EQ(decoded(ipv6).hop_limit, 200U);
  EXPECT_EQ(decoded(in_ipv4(47, from_hex("0000 88be") + ipv4)).hop_limit, 3U);
}

TEST(Decode, AnIcmpErrorGivesWhatItQuotes) {
  const auto error_in = [](const Buffer& frame) { return icmp_error(Frame::whole(frame), decoded(frame)); };
  const Buffer ip = from_hex("4500 1000 0001 4000 0111 0000 c0000201 c0000202");
  const Buffer udp = from_hex("c123 12b7 0fec 0000");
  const Buffer whole = in_ipv4(1, from_hex("0304 0000 0000 05dc") + ip + udp + from_hex("0a00ffff 0000012a"));
  const IcmpError too_big = error_in(whole).value();
  EXPECT_EQ(too_big.reason, IcmpError::Reason::kTooBig);
  EXPECT_EQ(too_big.mtu, 1500U);
  EXPECT_EQ(too_big.sender, address("198.51.100.1"));
  EXPECT_EQ(too_big.src, address("192.0.2.1"));
  EXPECT_EQ(too_big.dst, address("192.0.2.2"));
  EXPECT_EQ(too_big.udp_source_port, 0xc123);
  EXPECT_EQ(too_big.dest_qp, 0x12aU);
  for (auto end = whole.begin(); end != whole.end(); ++end) {
    EXPECT_FALSE(error_in({whole.begin(), end}).value_or(IcmpError{}).dest_qp);
  }

  const IcmpError expired = error_in(in_ipv4(1, from_hex("0b00 0000 00000000") + ip + udp) + Buffer(20)).value();
  EXPECT_EQ(expired.reason, IcmpError::Reason::kTimeExceeded);
  EXPECT_FALSE(expired.dest_qp) << "padding is not a BTH";
  EXPECT_FALSE(error_in(in_ipv4(1, from_hex("0800 0000 00000000") + ip + udp))) << "an echo request";
  EXPECT_FALSE(error_in(in_ipv4(1, from_hex("0303 0000 00000000") + ip + from_hex("c123 0035 0008 0000")))) << "DNS";

  const Buffer quote = tail_of(sample_write(all_routes()[1]), 14);
  const IcmpError ipv6 = error_in(kMacs + from_hex(fmt::format("86dd 60000000 {:04x} 3a40", 8 + quote.size())) +
                                  Buffer(32, 0x20) + from_hex("0200 0000 00000500") + quote)
                             .value();
  EXPECT_EQ(ipv6.mtu, 1280U);
  EXPECT_EQ(ipv6.dst, address("2001:db8::2"));
  EXPECT_EQ(ipv6.dest_qp, 0x12aU);
}

TEST(Decode, AMirrorsOwnTrailerDoesNotFillItsCut) {
  Buffer inner = sample_write(ipv4_route());
  inner.resize(inner.size() - 4);
  const Packet packet = decoded(in_ipv4(47, from_hex("0000 88be") + inner) + Buffer(4));
  EXPECT_TRUE(packet.has(Packet::kCut));
  EXPECT_EQ(packet.icrc, Icrc::kUnchecked);
}

TEST(Decode, OnlyAFirstFragmentIsAPacket) {
  const Buffer udp = tail_of(sample_write(ipv4_route()), 34);
  const Packet first = decoded(in_ipv4(17, {udp.begin(), udp.begin() + 40}, "2000"));
  ASSERT_EQ(first.kind, FrameKind::kPacket);
  EXPECT_EQ(first.icrc, Icrc::kUnchecked);
  EXPECT_EQ(first.payload_length, 5);
  EXPECT_EQ(decoded(in_ipv4(17, udp, "0005")).kind, FrameKind::kNotRdma);
  const Buffer ipv6 = kMacs + from_hex("86dd 60000000 0038 2c40") + Buffer(32);
  EXPECT_EQ(decoded(ipv6 + from_hex("1100 0028 00000001") + udp).kind, FrameKind::kNotRdma);
  EXPECT_EQ(decoded(ipv6 + from_hex("1100 0001 00000001") + udp).kind, FrameKind::kPacket);
}

TEST(Decode, OnlyTheDestinationPortMakesItRoce) {
  Route route = ipv4_route();
  route.udp_source_port = kRoceV2Port;
  route.udp_dest_port = 5000;
  const Buffer frame = sample_write(route);
  EXPECT_EQ(decoded(frame).kind, FrameKind::kNotRdma);
  expect_sample_write(decode(Frame::whole(frame), {.udp_port = 5000}));
}

TEST(Decode, PaddingIsNeverTakenForAHeader) {
  const Buffer udp = from_hex("c000 12b7 0018 0000");
  EXPECT_EQ(decoded(in_ipv4(17, udp + Buffer(11)) + Buffer(20)).kind, FrameKind::kMalformed);
  const Packet ack = decoded(in_ipv4(17, udp + from_hex("1100ffff 00000001 00000001 60606060")) + Buffer(20, 0x60));
  EXPECT_EQ(ack.flags, Packet::kTooShort);
  EXPECT_EQ(ack.payload_length, 0);
}

TEST(Decode, DcHasItsRethTwentyBytesOn) {
  const Buffer bth = from_hex("c000 12b7 0040 0000 4a00ffff 00000001 00000001");
  const Packet packet = decoded(in_ipv4(17, bth + Buffer(20, 0x11) + Buffer(12) + from_hex("00000004") + Buffer(8)));
  EXPECT_TRUE(packet.has(Packet::kDc));
  EXPECT_EQ(packet.dma_length, 4U);
  EXPECT_EQ(packet.payload_length, 4);
}

TEST(Decode, PauseFramesNameThePrioritiesThatMustStop) {
  // Priority 0 is told to resume, and priority 1 has a time but is not in the mask.
  const Packet pfc = decoded(kMacs + from_hex("8808 0101 0089 0000 ffff 0000 ffff 0000 0000 0000 0001"));
  EXPECT_EQ(pfc.kind, FrameKind::kPause);
  EXPECT_EQ(pfc.pause_priorities, 0x88);
  EXPECT_EQ(decoded(build_pause({}, 0x08, 100)).pause_priorities, 0x08);
  EXPECT_TRUE(decoded(kMacs + from_hex("8808 0001 ffff")).has(Packet::kLinkPause));
  EXPECT_FALSE(decoded(kMacs + from_hex("8808 0001 0000")).has(Packet::kLinkPause)) << "it lets the link resume";
}

}  // namespace rocesniff::wire
