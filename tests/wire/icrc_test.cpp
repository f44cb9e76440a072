#include "rocesniff/wire/icrc.h"

#include <gtest/gtest.h>
#include <zlib.h>

#include "samples.h"

namespace rocesniff::wire {
namespace {

// A bit is set for each bit of the frame that the ICRC does not cover.
Buffer uncovered_bits(const Route& route, const Packet& packet) {
  const std::string_view grh = "0fffffff 000000ff";
  Buffer mask(packet.network_offset, 0xff);
  if (route.encap == Encap::kInfiniBand) {
    mask = route.src.is_lid() ? from_hex("f0") : Buffer(8, 0xff) + from_hex(grh);
  } else {
    mask = mask + from_hex(route.src.is_ipv4() ? "00ff0000 00000000 ff00ffff" : grh);
  }
  mask.resize(packet.payload_offset + (packet.payload_length + 3) / 4 * 4 + kIcrcSize);
  if (route.encap == Encap::kRoceV2) store16(&mask[packet.bth_offset - 2], 0xffff);
  mask[packet.bth_offset + 4] = 0xff;
  return mask;
}

std::uint32_t icrc_by_zlib(const Buffer& frame, const Route& route) {
  const Packet packet = decoded(frame, route.link());
  const Buffer mask = uncovered_bits(route, packet);
  Buffer input(route.encap == Encap::kInfiniBand ? 0 : 8, 0xff);
  for (std::size_t i = packet.network_offset; i < mask.size() - kIcrcSize; ++i) input.push_back(frame[i] | mask[i]);
  return crc32(0, input.data(), input.size());
}

}  // namespace

TEST(Icrc, AgreesWithZlibAtEveryLength) {
  for (const Route& route : all_routes()) {
    for (std::size_t size = 0; size < 300; ++size) {
      const Buffer payload(size, static_cast<std::uint8_t>(size));
      const Buffer frame = build({.route = route, .payload = payload});
      const std::size_t trailer = route.encap == Encap::kInfiniBand ? 6 : 4;
      ASSERT_EQ(load_native<std::uint32_t>(&frame[frame.size() - trailer]), icrc_by_zlib(frame, route)) << size;
    }
  }
}

TEST(Icrc, EveryCoveredBitCountsAndNoOther) {
  for (const Route& route : all_routes()) {
    const Buffer frame = sample_write(route);
    const Packet original = decoded(frame, route.link());
    const Buffer uncovered = uncovered_bits(route, original);
    for (std::size_t bit = 8 * original.network_offset; bit < 8 * uncovered.size(); ++bit) {
      Buffer changed = frame;
      changed[bit / 8] ^= 1 << bit % 8;
      const Packet packet = decoded(changed, route.link());
      const bool covered = (uncovered[bit / 8] >> bit % 8 & 1) == 0;
      // Some bits say where the BTH and the ICRC are.
      const bool moved =
          packet.kind != FrameKind::kPacket || packet.bth_offset != original.bth_offset ||
          packet.payload_offset + packet.payload_length != original.payload_offset + original.payload_length;
      if (bit / 8 < original.bth_offset && moved) {
        EXPECT_NE(packet.icrc, Icrc::kGood) << bit;
      } else {
        EXPECT_EQ(packet.icrc, covered ? Icrc::kBad : Icrc::kGood) << encap_name(route.encap) << " bit " << bit;
      }
    }
  }
}

TEST(Icrc, CoversIpv4OptionsAndIpv6ExtensionHeaders) {
  for (const Route& route : {all_routes()[0], all_routes()[1]}) {
    Buffer frame = sample_write(route);
    const bool ipv4 = route.src.is_ipv4();
    const Buffer extra = from_hex(ipv4 ? "01010101 01010100" : "11000104 00000000");
    frame.insert(frame.begin() + (ipv4 ? 34 : 54), extra.begin(), extra.end());
    frame[ipv4 ? 17 : 19] += 8;
    frame[ipv4 ? 14 : 20] = ipv4 ? 0x47 : 60;
    EXPECT_EQ(decoded(frame).icrc, Icrc::kBad);
    store_native(&frame[frame.size() - 4], icrc_by_zlib(frame, route));
    EXPECT_EQ(decoded(frame).icrc, Icrc::kGood);
    EXPECT_EQ(decoded(frame).psn, 7U);
  }
}

TEST(Icrc, CanBeLeftUnchecked) {
  const Buffer frame = sample_write(ipv4_route());
  const auto verdict = [&](const DecodeOptions& options) { return decode(Frame::whole(frame), options).icrc; };
  EXPECT_EQ(verdict({.check_icrc = false}), Icrc::kUnchecked);
  EXPECT_EQ(verdict({.check_tx_icrc = false, .local = LocalIdentity{{ipv4_route().src}}}), Icrc::kUnchecked);
  EXPECT_EQ(verdict({.check_tx_icrc = false, .local = LocalIdentity{{ipv4_route().dst}}}), Icrc::kGood);
}

TEST(Icrc, ResealingMendsAnEditedFrame) {
  for (const Route& route : all_routes()) {
    Buffer frame = sample_write(route);
    frame[decoded(frame, route.link()).payload_offset] ^= 1;
    EXPECT_NE(check_vcrc(Frame::whole(frame), decoded(frame, route.link())), true);
    ASSERT_TRUE(reseal(frame, route.link()));
    EXPECT_EQ(decoded(frame, route.link()).icrc, Icrc::kGood);
    EXPECT_NE(check_vcrc(Frame::whole(frame), decoded(frame, route.link())), false);
    EXPECT_FALSE(reseal(MutableBytes(frame).first(frame.size() - 3), route.link()));
  }
}

TEST(Icrc, ResealingLeavesNoStaleUdpChecksum) {
  Buffer frame = sample_write(ipv4_route());
  store16(&frame[40], 0x1234);
  ASSERT_TRUE(reseal(frame));
  EXPECT_EQ(load16(&frame[40]), 0);
}

}  // namespace rocesniff::wire
