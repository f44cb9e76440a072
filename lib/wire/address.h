#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "rocesniff/wire/bytes.h"

namespace rocesniff::wire {

// One end of a packet: an IP address, a GID or a LID. An IPv4 address is held as its GID (::ffff:a.b.c.d), so RoCEv1
// and RoCEv2 from one host compare equal. A LID is held inside the discard prefix 100::/64, where no port has a GID.
struct Address {
  std::array<std::uint8_t, 16> bytes{};

  static Address from_ipv4(const std::uint8_t* four_bytes) {
    return from_halves(0, kIpv4Marker | std::uint64_t{load_native<std::uint32_t>(four_bytes)} << 32);
  }
  static Address from_gid(const std::uint8_t* sixteen_bytes) {
    return {load_native<std::array<std::uint8_t, 16>>(sixteen_bytes)};
  }
  static Address from_lid(std::uint16_t lid) {
    return from_halves(kLidPrefix, std::uint64_t{__builtin_bswap16(lid)} << 48);
  }
  // "192.0.2.1", "::ffff:192.0.2.1", "fe80::1", "lid:14".
  static std::optional<Address> parse(std::string_view text);

  bool is_ipv4() const { return front() == 0 && static_cast<std::uint32_t>(back()) == kIpv4Marker; }
  bool is_lid() const { return front() == kLidPrefix && back() << 16 == 0; }
  bool is_unspecified() const { return (front() | back()) == 0; }
  bool is_multicast() const;
  std::uint16_t lid() const { return load16(&bytes[14]); }

  std::string to_string() const;
  // The same text with no allocation. `out` has room for kMaxText characters; returns the end.
  static constexpr std::size_t kMaxText = 46;
  char* write_text(char* out) const;

  // The two halves as they lie in memory.
  std::uint64_t front() const { return load_native<std::uint64_t>(bytes.data()); }
  std::uint64_t back() const { return load_native<std::uint64_t>(bytes.data() + 8); }
  std::uint64_t hash() const {
    const __uint128_t product = __uint128_t{front() ^ 0x9e3779b97f4a7c15} * (back() ^ 0xc2b2ae3d27d4eb4f);
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  }

  friend bool operator==(const Address& a, const Address& b) { return std::memcmp(&a, &b, sizeof a) == 0; }
  friend auto operator<=>(const Address&, const Address&) = default;

 private:
  static constexpr std::uint64_t kIpv4Marker = 0xffff0000;
  static constexpr std::uint64_t kLidPrefix = 0x01;

  static Address from_halves(std::uint64_t front, std::uint64_t back) {
    // One 16-byte store: a later load of the whole address would stall on two smaller ones.
    using Halves [[gnu::vector_size(16)]] = std::uint64_t;
    return std::bit_cast<Address>(Halves{front, back});
  }
};

struct AddressHash {
  std::size_t operator()(const Address& address) const { return address.hash(); }
};

struct Network {
  Address base;
  int prefix_bits = 128;  // Of the 16 bytes, so 96 more than an IPv4 prefix.

  // "192.0.2.0/24", "2001:db8::/32", or any one address.
  static std::optional<Network> parse(std::string_view text);
  bool contains(const Address& address) const;

  bool operator==(const Network&) const = default;
};

using Mac = std::array<std::uint8_t, 6>;

// "02:00:00:00:00:01".
std::optional<Mac> parse_mac(std::string_view text);
std::string format_mac(const Mac& mac);

// "0x00012a".
std::string format_qp(std::uint32_t qp);
// Decimal, or hexadecimal after 0x. Throws UsageError.
std::uint32_t parse_qp(std::string_view text);

}  // namespace rocesniff::wire
