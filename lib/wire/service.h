#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include <utility>
#include "rocesniff/wire/address.h"
#include "rocesniff/wire/cm.h"

// What a REQ or a SIDR REQ asks for, and the IP addresses in it.
namespace rocesniff::wire {

// Linux's RDMA port spaces.
enum class PortSpace : std::uint8_t { kIpoib = 0x02, kTcp = 0x06, kUdp = 0x11, kIb = 0x3f };

constexpr std::uint64_t rdma_cm_service_id(std::uint16_t port, PortSpace space = PortSpace::kTcp) {
  return 0x01000000U | static_cast<unsigned>(space) << 16 | port;
}

struct Service {
  std::optional<std::uint16_t> port;  // The listening port, under RDMA-CM and SDP.
  // "nvme-of", "iser", "nfs", "smb-direct", "lustre", "sdp", "srp", "ipoib", "rds", "rping", "perftest", or empty.
  std::string_view name;

  bool operator==(const Service&) const = default;
};

Service service_of(std::uint64_t service_id);
// Also knows SRP, which has no fixed ID, by its login request.
Service service_of(const CmMessage& request);

// The socket addresses at the start of a request's private data.
struct IpEndpoints {
  Address src;
  Address dst;
  std::uint16_t src_port = 0;
  std::uint16_t dst_port = 0;
  bool sdp = false;  // From SDP's hello, not the RDMA-CM header.
};

// Empty if the request has neither header, or was cut before its end.
std::optional<IpEndpoints> ip_endpoints(const CmMessage& request);

// The ranges of a message's private data, from and to, that this library reads. Those that are not needed are empty.
using ByteRanges = std::array<std::pair<std::size_t, std::size_t>, 4>;
ByteRanges decoded_private_data(const CmMessage& message);

// The private data that RDMA-CM puts in a request.
inline constexpr std::size_t kRdmaCmHeaderSize = 36;
std::array<std::uint8_t, kRdmaCmHeaderSize> rdma_cm_header(const Address& src, std::uint16_t src_port,
                                                           const Address& dst);

// As those headers and ATS records hold it: IPv4 in the last four of 16 bytes, after zeros.
Address padded_ip_address(const std::uint8_t* sixteen_bytes, bool ipv4);

}  // namespace rocesniff::wire
