#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "rocesniff/base/fd.h"

namespace rocesniff::serve {

struct ListenAddress {
  std::string host;  // Empty for every address.
  std::uint16_t port = 0;
};

// Nothing for "off". Throws UsageError.
std::optional<ListenAddress> parse_listen_address(std::string_view text);

struct TcpSocket {
  Fd fd;
  std::string address;  // "[::1]:9791"
  bool loopback = false;
};

// Throws Error.
TcpSocket listen_tcp(const ListenAddress& address);

// Whether a Host header is "localhost" or an IP address. Any other name may be one that a hostile web site has pointed
// at this host, to read the API through a visitor's browser (DNS rebinding).
bool is_literal_host(std::string_view host_header);

}  // namespace rocesniff::serve
