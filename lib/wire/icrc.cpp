#include "rocesniff/wire/icrc.h"

#include <isa-l/crc.h>

#include <array>
#include <initializer_list>

#include "rocesniff/wire/layout.h"

// Fields that may change on the way count as ones. Only the headers are copied to mask them; the CRC then runs on
// over the packet where it lies.
namespace rocesniff::wire {
namespace {

using Chunk [[gnu::vector_size(16)]] = std::uint64_t;

// All but a local InfiniBand packet start with eight bytes of ones, which stand for the LRH.
constexpr std::size_t kOnesSize = kLrhSize;
constexpr std::size_t kBthMaskedByte = 4;  // FECN, BECN and six reserved bits.
constexpr std::size_t kUdpChecksum = 6;

constexpr void mask_ipv4(std::uint8_t* ip) { ip[1] = ip[8] = ip[10] = ip[11] = 0xff; }  // TOS, TTL, checksum.

constexpr void mask_grh(std::uint8_t* grh) {  // Traffic class, flow label, hop limit.
  grh[0] |= 0x0f;
  grh[1] = grh[2] = grh[3] = grh[7] = 0xff;
}

constexpr void mask_udp_and_bth(std::uint8_t* udp) {
  udp[kUdpChecksum] = udp[kUdpChecksum + 1] = udp[kUdpSize + kBthMaskedByte] = 0xff;
}

// RoCEv2 with no IP options. Whole 16-byte stores, so that the CRC's loads are forwarded from them.
template <std::size_t kIpSize>
std::uint32_t plain_rocev2_icrc(Bytes covered) {
  constexpr std::size_t kChunks = (kOnesSize + kIpSize + kUdpSize + kBthSize) / sizeof(Chunk);
  constexpr std::size_t kCopied = kChunks * sizeof(Chunk) - kOnesSize;
  static_assert(kCopied > kIpSize + kUdpSize + kBthMaskedByte, "the copy must reach the last masked byte");
  static constexpr auto kMask = [] {
    std::array<std::uint8_t, kChunks * sizeof(Chunk)> mask{};
    (kIpSize == kIpv4Size ? mask_ipv4 : mask_grh)(&mask[kOnesSize]);
    mask_udp_and_bth(&mask[kOnesSize + kIpSize]);
    return mask;
  }();

  const std::uint8_t* ip = covered.data();
  Chunk head[kChunks];
  head[0] = Chunk{~std::uint64_t{0}, load_native<std::uint64_t>(ip)} | load_native<Chunk>(kMask.data());
  for (std::size_t i = 1; i < kChunks; ++i) {
    head[i] = load_native<Chunk>(ip + i * sizeof(Chunk) - kOnesSize) | load_native<Chunk>(&kMask[i * sizeof(Chunk)]);
  }
  const std::uint32_t crc = crc32_gzip_refl(0, reinterpret_cast<const std::uint8_t*>(head), sizeof head);
  return crc32_gzip_refl(crc, ip + kCopied, covered.size() - kCopied);
}

std::uint32_t crc_of_pieces(std::initializer_list<Bytes> pieces) {
  std::uint32_t crc = 0;
  for (const Bytes piece : pieces) crc = crc32_gzip_refl(crc, piece.data(), piece.size());
  return crc;
}

// IPv4 options and IPv6 extension headers are covered as they are.
std::uint32_t extended_rocev2_icrc(Bytes covered, std::size_t udp_offset, bool ipv4) {
  const std::size_t ip_size = ipv4 ? kIpv4Size : kIpv6Size;
  std::uint8_t ip[kOnesSize + kIpv6Size];
  std::memset(ip, 0xff, kOnesSize);
  std::memcpy(ip + kOnesSize, covered.data(), ip_size);
  (ipv4 ? mask_ipv4 : mask_grh)(ip + kOnesSize);
  std::uint8_t udp[kUdpSize + kBthSize];
  std::memcpy(udp, &covered[udp_offset], sizeof udp);
  mask_udp_and_bth(udp);
  return crc_of_pieces({Bytes(ip, kOnesSize + ip_size), covered.subspan(ip_size, udp_offset - ip_size), udp,
                        covered.subspan(udp_offset + sizeof udp)});
}

std::uint32_t global_route_icrc(Bytes from_grh) {
  std::uint8_t head[kOnesSize + kGrhSize + kBthSize];
  std::memset(head, 0xff, kOnesSize);
  std::memcpy(head + kOnesSize, from_grh.data(), kGrhSize + kBthSize);
  mask_grh(head + kOnesSize);
  head[kOnesSize + kGrhSize + kBthMaskedByte] = 0xff;
  return crc_of_pieces({head, from_grh.subspan(kGrhSize + kBthSize)});
}

std::uint32_t local_route_icrc(Bytes from_lrh) {
  std::uint8_t head[kLrhSize + kBthSize];
  std::memcpy(head, from_lrh.data(), sizeof head);
  head[0] |= 0xf0;  // The virtual lane.
  head[kLrhSize + kBthMaskedByte] = 0xff;
  return crc_of_pieces({head, from_lrh.subspan(sizeof head)});
}

// Polynomial 0x100b, reflected. ISA-L has no such CRC.
constexpr auto kVcrcTable = [] {
  std::array<std::uint16_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    unsigned crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xd008;
    table[byte] = static_cast<std::uint16_t>(crc);
  }
  return table;
}();

}  // namespace

std::uint32_t compute_icrc(Encap encap, Bytes covered, std::size_t bth_offset) {
  if (encap == Encap::kRoceV2) {
    const bool ipv4 = covered[0] >> 4 == 4;
    const std::size_t udp_offset = bth_offset - kUdpSize;
    if (ipv4 && udp_offset == kIpv4Size) return plain_rocev2_icrc<kIpv4Size>(covered);
    if (!ipv4 && udp_offset == kIpv6Size) return plain_rocev2_icrc<kIpv6Size>(covered);
    return extended_rocev2_icrc(covered, udp_offset, ipv4);
  }
  if (bth_offset == kLrhSize) return local_route_icrc(covered);
  return global_route_icrc(covered.subspan(bth_offset - kGrhSize));
}

std::uint16_t compute_vcrc(Bytes covered) {
  std::uint16_t crc = 0xffff;
  for (const std::uint8_t byte : covered) crc = crc >> 8 ^ kVcrcTable[(crc ^ byte) & 0xff];
  return crc ^ 0xffff;
}

std::optional<bool> check_vcrc(const Frame& frame, const Packet& packet) {
  if (packet.encap != Encap::kInfiniBand) return std::nullopt;
  const std::size_t end = lrh_length(frame.data);
  if (end + kVcrcSize > frame.captured) return std::nullopt;
  return compute_vcrc({frame.data, end}) == load_native<std::uint16_t>(frame.data + end);
}

}  // namespace rocesniff::wire
