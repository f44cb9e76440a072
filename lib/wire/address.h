#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace rocesniff::wire {

// One end of a packet: an IP address, a GID or a LID. An IPv4 address is held as its GID (::ffff:a.b.c.d), so RoCEv1
// and RoCEv2 from one host compare equal.
struct Address {
  std::array<std::uint8_t, 16> bytes{};

  static Address from_ipv4(const std::uint8_t* four_bytes);
  static Address from_gid(const std::uint8_t* sixteen_bytes);
  static Address from_lid(std::uint16_t lid);
  // "192.0.2.1", "::ffff:192.0.2.1", "fe80::1", "lid:14".
  static std::optional<Address> parse(std::string_view text);

  bool is_ipv4() const;
  bool is_lid() const;
  std::string to_string() const;

  friend bool operator==(const Address& a, const Address& b) { return std::memcmp(&a, &b, sizeof a) == 0; }
  friend auto operator<=>(const Address&, const Address&) = default;
};

}  // namespace rocesniff::wire
