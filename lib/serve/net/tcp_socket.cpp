#include "rocesniff/serve/net/tcp_socket.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include <array>
#include <cerrno>
#include <memory>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"

namespace rocesniff::serve {
namespace {

std::string host_and_port(const std::string& host, std::string_view port) {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

std::string bind_failure(int error) {
  switch (error) {
    case EADDRINUSE: return "it is already in use, perhaps by another rocesniffd (`sudo ss -ltnp` names it). Stop that";
    case EADDRNOTAVAIL: return "this host has no such address. Add it";
    case EACCES: return "ports below 1024 need CAP_NET_BIND_SERVICE. Grant it";
    default: return errno_text(error) + ". Fix that";
  }
}

// Returns 0 or the errno.
int bind_and_listen(const addrinfo& address, Fd& socket) {
  socket.reset(::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) return errno;
  const int on = 1;
  const int off = 0;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (address.ai_family == AF_INET6) setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  const bool done =
      bind(socket.get(), address.ai_addr, address.ai_addrlen) == 0 && listen(socket.get(), SOMAXCONN) == 0;
  return done ? 0 : errno;
}

TcpSocket describe_bound(Fd socket) {
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&bound), size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string name = host.data();
  return {.fd = std::move(socket),
          .address = host_and_port(name, port.data()),
          .loopback = name.starts_with("127.") || name == "::1" || name.starts_with("::ffff:127.")};
}

}  // namespace

std::optional<ListenAddress> parse_listen_address(std::string_view text) {
  if (text == "off") return std::nullopt;
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto port = colon == std::string_view::npos ? std::nullopt : to_unsigned(text.substr(colon + 1));
  if (!port || *port > UINT16_MAX || host.find_first_of(bracketed ? "[] /" : ":[] /") != std::string_view::npos) {
    throw UsageError(
        fmt::format("'{}' is not an address to listen on. Try 127.0.0.1:9791, [::1]:9791, :9791 or off.", text));
  }
  return ListenAddress{std::string(host), static_cast<std::uint16_t>(*port)};
}

TcpSocket listen_tcp(const ListenAddress& address) {
  const std::string port = std::to_string(address.port);
  const std::string shown = host_and_port(address.host, port);
  const bool has_ipv6 = static_cast<bool>(Fd(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  std::string host = address.host;
  if (host.empty()) host = has_ipv6 ? "::" : "0.0.0.0";
  if (host == "localhost") host = "127.0.0.1";

  const addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); error != 0) {
    throw Error(
        fmt::format("cannot listen on {}: {}. Give --listen an address of this host.", shown, gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  Fd socket;
  if (const int error = bind_and_listen(*found, socket); error != 0) {
    throw Error(
        fmt::format("cannot listen on {}: {}, or give --listen another address or `off`.", shown, bind_failure(error)));
  }
  return describe_bound(std::move(socket));
}

bool is_literal_host(std::string_view host_header) {
  in6_addr parsed{};
  if (host_header.starts_with('[')) {
    return inet_pton(AF_INET6, std::string(host_header.substr(1, host_header.find(']') - 1)).c_str(), &parsed) == 1;
  }
  const std::string name = lowercase(host_header.substr(0, host_header.find(':')));
  // Browsers always send the header, so its absence is harmless.
  return host_header.empty() || name == "localhost" || inet_pton(AF_INET, name.c_str(), &parsed) == 1;
}

}  // namespace rocesniff::serve
