#include "rocesniff/wire/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/wire/layout.h"

namespace rocesniff::wire {
namespace {

constexpr std::string_view kLidWord = "lid:";

char* write_ipv4(const std::uint8_t* octets, char* out) {
  for (int i = 0; i < 4; ++i) {
    const unsigned octet = octets[i];
    if (i > 0) *out++ = '.';
    if (octet >= 100) *out++ = static_cast<char>('0' + octet / 100);
    if (octet >= 10) *out++ = static_cast<char>('0' + octet / 10 % 10);
    *out++ = static_cast<char>('0' + octet % 10);
  }
  return out;
}

// RFC 5952. inet_ntop gives the same through sprintf, which would be most of the cost of printing a packet.
char* write_ipv6(const std::uint8_t* bytes, char* out) {
  int gap_start = -1;
  int gap_length = 1;
  for (int i = 0, zeros = 0; i < 8; ++i) {
    zeros = load16(bytes + 2 * i) == 0 ? zeros + 1 : 0;
    if (zeros > gap_length) {
      gap_length = zeros;
      gap_start = i + 1 - zeros;
    }
  }
  for (int i = 0; i < 8; ++i) {
    if (i > 0 || i == gap_start) *out++ = ':';
    if (i == gap_start) {
      i += gap_length - 1;
      if (i == 7) *out++ = ':';
    } else {
      out = std::to_chars(out, out + 4, load16(bytes + 2 * i), 16).ptr;
    }
  }
  return out;
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  if (text.starts_with(kLidWord)) {
    const auto lid = to_unsigned(text.substr(kLidWord.size()));
    if (!lid || *lid > 0xffff) return std::nullopt;
    return from_lid(static_cast<std::uint16_t>(*lid));
  }
  if (text.find('\0') != std::string_view::npos) return std::nullopt;  // inet_pton would stop there.
  const std::string terminated(text);
  std::uint8_t raw[16];
  if (inet_pton(AF_INET, terminated.c_str(), raw) == 1) return from_ipv4(raw);
  if (inet_pton(AF_INET6, terminated.c_str(), raw) == 1) return from_gid(raw);
  return std::nullopt;
}

bool Address::is_multicast() const {
  if (is_lid()) return lid() >= 0xc000 && lid() != 0xffff;
  return is_ipv4() ? bytes[12] >> 4 == 0xe : bytes[0] == 0xff;
}

char* Address::write_text(char* out) const {
  if (is_ipv4()) return write_ipv4(&bytes[12], out);
  if (!is_lid()) return write_ipv6(bytes.data(), out);
  out = std::copy(kLidWord.begin(), kLidWord.end(), out);
  return std::to_chars(out, out + 5, lid()).ptr;
}

std::string Address::to_string() const {
  char text[kMaxText];
  return {text, write_text(text)};
}

std::optional<Network> Network::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto base = Address::parse(text.substr(0, slash));
  if (!base) return std::nullopt;
  if (slash == std::string_view::npos) return Network{*base};
  const unsigned width = text.find(':') == std::string_view::npos ? 32 : 128;
  const auto bits = to_unsigned(text.substr(slash + 1));
  if (!bits || *bits > width || base->is_lid()) return std::nullopt;
  return Network{*base, static_cast<int>(*bits + 128 - width)};
}

bool Network::contains(const Address& address) const {
  const auto number = [](const Address& of) {
    return __uint128_t{load64(of.bytes.data())} << 64 | load64(of.bytes.data() + 8);
  };
  return prefix_bits <= 0 || (number(base) ^ number(address)) >> (128 - std::min(prefix_bits, 128)) == 0;
}

std::optional<Mac> parse_mac(std::string_view text) {
  Mac mac;
  if (text.size() != 3 * mac.size() - 1) return std::nullopt;
  for (std::size_t i = 0; i < mac.size(); ++i) {
    const char* digits = text.data() + 3 * i;
    if (std::from_chars(digits, digits + 2, mac[i], 16).ptr != digits + 2) return std::nullopt;
    if (i > 0 && digits[-1] != ':' && digits[-1] != '-') return std::nullopt;
  }
  return mac;
}

std::string format_mac(const Mac& mac) {
  return fmt::format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]);
}

std::string format_qp(std::uint32_t qp) { return fmt::format("{:#08x}", qp); }

std::uint32_t parse_qp(std::string_view text) {
  const auto qp = to_unsigned(text);
  if (!qp || *qp > kMaxQp) {
    throw UsageError(fmt::format("'{}' is not a QP number: give 24 bits, such as 298 or 0x12a", printable(text)));
  }
  return static_cast<std::uint32_t>(*qp);
}

}  // namespace rocesniff::wire
