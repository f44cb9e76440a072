#include "rocesniff/capture/file/filter.h"

#include <gtest/gtest.h>

#include "rocesniff/base/error.h"
#include "rocesniff/wire/build.h"

namespace rocesniff::capture {
namespace {

std::vector<std::uint8_t> roce_frame(int tags) {
  std::vector<std::uint8_t> bytes =
      wire::build({.route = {.src = *wire::Address::parse("192.0.2.1"), .dst = *wire::Address::parse("192.0.2.2")}});
  for (int i = 0; i < tags; ++i) bytes.insert(bytes.begin() + 12, {0x81, 0, 0, 100});
  return bytes;
}

bool passes(const std::string& expression, wire::Bytes bytes, wire::Link link = wire::Link::kEthernet) {
  const auto size = static_cast<std::uint32_t>(bytes.size());
  return Filter(expression).matches({bytes.data(), 0, size, size}, link);
}

TEST(Filter, LooksBehindVlanTags) {
  for (int tags = 0; tags <= 2; ++tags) {
    const std::vector<std::uint8_t> frame = roce_frame(tags);
    EXPECT_TRUE(passes("udp port 4791", frame)) << tags;
    EXPECT_TRUE(passes("tcp or src host 192.0.2.1", frame)) << tags;
    EXPECT_FALSE(passes("not host 192.0.2.1", frame)) << tags;
    EXPECT_FALSE(passes("host 192.0.2.3", frame)) << tags;
    EXPECT_EQ(passes("vlan 100 and udp", frame), tags == 1);
  }
}

TEST(Filter, SuitsEachLink) {
  const std::vector<std::uint8_t> frame = roce_frame(0);
  const wire::Bytes ip = wire::Bytes(frame).subspan(14);
  EXPECT_TRUE(passes("dst host 192.0.2.2", ip, wire::Link::kRawIp));
  EXPECT_FALSE(passes("ip6", ip, wire::Link::kRawIp));
  EXPECT_FALSE(passes("arp", ip, wire::Link::kRawIp));
  EXPECT_FALSE(passes("len > 9000", ip, wire::Link::kInfiniBand));
  EXPECT_THROW(Filter("udp").check(wire::Link::kInfiniBand), UsageError);
  EXPECT_TRUE(passes("udp", ip, wire::Link::kInfiniBand));
}

TEST(Filter, RefusesNonsense) {
  EXPECT_THROW(Filter("udp port"), UsageError);
  EXPECT_TRUE(Filter(" ").empty());
}

}  // namespace
}  // namespace rocesniff::capture
