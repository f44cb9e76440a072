#include <gtest/gtest.h>

#include "rocesniff/base/error.h"
#include "rocesniff/serve/net/tcp_socket.h"

namespace rocesniff::serve {
namespace {

TEST(ListenAddress, TakesEachForm) {
  EXPECT_FALSE(parse_listen_address("off"));
  EXPECT_EQ(parse_listen_address("192.0.2.1:9791").value().host, "192.0.2.1");
  EXPECT_EQ(parse_listen_address("[::1]:65535").value().host, "::1");
  EXPECT_EQ(parse_listen_address("[::1]:65535").value().port, 65535);
  EXPECT_EQ(parse_listen_address(":0").value().host, "");
}

TEST(ListenAddress, RefusesTheRest) {
  for (const char* text :
       {"", "9791", "host", "host:", "host:65536", "host:-1", "::1:9791", "[::1]", "http://host:1"}) {
    EXPECT_THROW(parse_listen_address(text), UsageError) << text;
  }
}

TEST(HostHeader, OnlyNamesThatNoDnsCanMoveAreLiteral) {
  for (const char* host : {"localhost", "LocalHost:80", "127.0.0.1:9791", "[::1]:9791", "[::1]", ""}) {
    EXPECT_TRUE(is_literal_host(host)) << host;
  }
  for (const char* host : {"example.com", "localhost.example.com", "127.0.0.1.example.com:9791", "[", "[x]", ":1"}) {
    EXPECT_FALSE(is_literal_host(host)) << host;
  }
}

}  // namespace
}  // namespace rocesniff::serve
