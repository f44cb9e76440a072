#include <arpa/inet.h>
#include <gtest/gtest.h>

#include "rocesniff/base/error.h"
#include "rocesniff/wire/source_port.h"
#include "samples.h"

namespace rocesniff::wire {

TEST(Address, AnIpv4AddressEqualsItsGid) {
  EXPECT_EQ(address("192.0.2.1"), address("::ffff:192.0.2.1"));
  EXPECT_EQ(address("::ffff:192.0.2.100").to_string(), "192.0.2.100");
}

TEST(Address, ALidIsNoIpAddress) {
  EXPECT_EQ(address("lid:0xe").to_string(), "lid:14");
  EXPECT_NE(address("lid:1"), address("::1"));
  EXPECT_FALSE(address("::1").is_lid());
  for (const char* bad : {"", "lid:", "lid:65536", "192.0.2", "node7"}) EXPECT_FALSE(Address::parse(bad)) << bad;
  EXPECT_FALSE(Address::parse(std::string("192.0.2.1") + '\0' + "7"));
}

TEST(Address, Ipv6IsWrittenAsTheCLibraryWritesIt) {
  for (unsigned zeros = 0; zeros < 256; ++zeros) {
    Address gid;
    for (unsigned group = 0; group < 8; ++group)
      store16(&gid.bytes[2 * group], (zeros >> group & 1) ? 0 : 0xa << group);
    char expected[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, gid.bytes.data(), expected, sizeof expected);
    // It writes the long-retired IPv4-compatible addresses with dots.
    if (std::string_view(expected).find('.') != std::string_view::npos) continue;
    EXPECT_EQ(gid.to_string(), expected);
  }
}

TEST(Address, NetworksHoldTheirPrefix) {
  EXPECT_TRUE(Network::parse("192.0.2.0/25")->contains(address("192.0.2.127")));
  EXPECT_FALSE(Network::parse("192.0.2.0/25")->contains(address("192.0.2.128")));
  EXPECT_FALSE(Network::parse("0.0.0.0/0")->contains(address("fe80::1")));
  EXPECT_TRUE(Network::parse("::/0")->contains(address("fe80::1")));
  EXPECT_FALSE(Network::parse("192.0.2.0/33"));
}

TEST(Address, QpNumbersAndMacs) {
  EXPECT_EQ(parse_qp("298"), parse_qp("0x12a"));
  EXPECT_EQ(format_qp(298), "0x00012a");
  EXPECT_THROW(parse_qp("0x1000000"), UsageError);
  EXPECT_EQ(format_mac(parse_mac("02:00:00:AB:cd:01").value()), "02:00:00:ab:cd:01");
  EXPECT_FALSE(parse_mac("02:00:00:ab:cd:0g"));
}

// Seen on Soft-RoCE.
TEST(SourcePort, IsThatOfLinux) { EXPECT_EQ(udp_port_for(0x1c, 0x1d), 49964); }

TEST(Direction, AddressComesBeforeNetworkAndNetworkBeforeMac) {
  const Route route = ipv4_route();
  const Buffer frame = sample_write(route);
  const auto direction = [&](const LocalIdentity& local) {
    return decode(Frame::whole(frame), {.local = local}).direction;
  };
  const Network source_network = Network::parse("192.0.2.0/31").value();
  EXPECT_EQ(direction({}), Direction::kUnknown);
  EXPECT_EQ(direction({.addresses = {route.src}}), Direction::kTx);
  EXPECT_EQ(direction({.addresses = {route.dst}, .macs = {route.src_mac}, .networks = {source_network}}),
            Direction::kRx);
  EXPECT_EQ(direction({.macs = {route.dst_mac}, .networks = {source_network}}), Direction::kTx);
  EXPECT_EQ(direction({.macs = {route.dst_mac}, .networks = {*Network::parse("192.0.2.0/24")}}), Direction::kRx);
  EXPECT_EQ(direction({.addresses = {address("192.0.2.9"), Address()}}), Direction::kUnknown);
}

TEST(Direction, EveryOneOfManyGidsIsFound) {
  LocalIdentity identity;
  for (std::uint16_t lid = 0; lid < 2000; lid += 2) identity.addresses.push_back(Address::from_lid(lid));
  const LocalHost local(identity);
  for (std::uint16_t lid = 0; lid < 2000; ++lid) {
    EXPECT_EQ(local.direction(address("::1"), Address::from_lid(lid), nullptr),
              lid % 2 ? Direction::kUnknown : Direction::kRx);
  }
}

}  // namespace rocesniff::wire
