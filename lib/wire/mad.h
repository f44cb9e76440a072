#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "rocesniff/wire/build.h"
#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

// Management datagrams: the payload of a packet with Packet::kMad. It may have been cut anywhere.
namespace rocesniff::wire {

inline constexpr std::size_t kMadSize = 256;
inline constexpr std::size_t kMadHeaderSize = 24;
inline constexpr std::uint32_t kGeneralServicesQkey = 0x80010000;

using MadBytes = std::array<std::uint8_t, kMadSize>;

namespace mad_class {
inline constexpr std::uint8_t kSubnet = 0x01;
inline constexpr std::uint8_t kAdministration = 0x03;
inline constexpr std::uint8_t kPerformance = 0x04;
inline constexpr std::uint8_t kDevice = 0x06;
inline constexpr std::uint8_t kCm = 0x07;
inline constexpr std::uint8_t kSubnetDirected = 0x81;
}  // namespace mad_class

namespace mad_method {
inline constexpr std::uint8_t kGet = 0x01;
inline constexpr std::uint8_t kSet = 0x02;
inline constexpr std::uint8_t kSend = 0x03;
inline constexpr std::uint8_t kGetTable = 0x12;
inline constexpr std::uint8_t kDelete = 0x15;
inline constexpr std::uint8_t kResponse = 0x80;  // Added to the method that it answers; Set is answered as Get.
}  // namespace mad_method

struct MadHeader {
  std::uint8_t base_version = 1;
  std::uint8_t mgmt_class = 0;
  std::uint8_t class_version = 1;
  std::uint8_t method = 0;
  std::uint16_t status = 0;
  std::uint16_t class_specific = 0;
  std::uint64_t transaction_id = 0;
  std::uint16_t attr_id = 0;
  std::uint32_t attr_modifier = 0;

  bool is_response() const { return (method & mad_method::kResponse) != 0; }
  bool is_subnet() const { return mgmt_class == mad_class::kSubnet || mgmt_class == mad_class::kSubnetDirected; }
  // The status without a directed route's direction bit.
  std::uint16_t error() const { return mgmt_class == mad_class::kSubnetDirected ? status & 0x7fff : status; }

  bool operator==(const MadHeader&) const = default;
};

// Empty unless the 24-byte header is whole.
std::optional<MadHeader> parse_mad_header(Bytes mad);
// Whether it starts as a MAD does, with a class and a method that we know. Anything can be sent to QP 0 and 1: some
// cards send thousands of congestion-control probes a second there.
bool is_known_mad(Bytes mad);
// The same for a packet, which must also have a MAD's length.
bool is_known_mad(const Frame& frame, const Packet& packet);
// A datagram with this header and a body of zeros.
MadBytes build_mad(const MadHeader& header);
// The packet that carries it, on QP 0 or 1 as its class demands. It borrows `mad`.
PacketSpec mad_packet(const Route& route, const MadBytes& mad, std::uint32_t psn = 0);

// These four are empty for a code that has no name.
// "SubnLID", "SubnDR", "SubnAdm", "Perf", "DevMgt", "CM", ...
std::string_view mad_class_name(std::uint8_t mgmt_class);
// "Get", "GetResp", "GetTable", ...
std::string_view mad_method_name(std::uint8_t mgmt_class, std::uint8_t method);
// "PortInfo", "PathRecord", "REQ", ...
std::string_view mad_attribute_name(std::uint8_t mgmt_class, std::uint16_t attr_id);
std::string_view mad_error_name(const MadHeader& header);

// "SubnDR.Get.PortInfo", with numbers for the parts that have no name.
std::string mad_name(const MadHeader& header);

}  // namespace rocesniff::wire
