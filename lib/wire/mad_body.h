#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "rocesniff/wire/field.h"
#include "rocesniff/wire/mad.h"

// What follows the common header, in every class but CM.
namespace rocesniff::wire {

struct AttributeLayout {
  std::string_view key;  // In JSON: "port_info".
  std::span<const Field> fields;
  // An SA record may wrap a subnet attribute, which starts at `inner_offset`.
  std::span<const Field> inner_fields;
  std::size_t inner_offset = 0;
};

// Null for an attribute whose fields are not decoded.
const AttributeLayout* attribute_layout(const MadHeader& header);
// The class's own header. Offsets count from the datagram's start.
std::span<const Field> class_header_fields(const MadHeader& header);

// What was captured of the attribute, or of each record of an SA table that starts in this datagram. Empty past the
// last one, and where the datagram carries none: a bare Get, a refusal, or a later segment of a table.
Bytes attribute_bytes(const MadHeader& header, Bytes mad, std::size_t index = 0);
std::size_t attribute_count(const MadHeader& header, Bytes mad);

// The ports that a directed-route SMP leaves by, or came in by, as far as they were captured.
Bytes initial_path(Bytes mad);
Bytes return_path(Bytes mad);

// A kText field up to its first zero byte. It may hold anything: see printable().
std::string_view text_of(const Field& field, Bytes bytes);

inline constexpr std::uint16_t kAttrNotice = 0x02;
inline constexpr std::uint16_t kAttrServiceRecord = 0x31;
inline constexpr std::uint16_t kAttrPathRecord = 0x35;

namespace path_record {
inline constexpr Field kDgid = field::gid("dgid", 8);
inline constexpr Field kSgid = field::gid("sgid", 24);
inline constexpr Field kDlid = field::number("dlid", 40, 16);
inline constexpr Field kSlid = field::number("slid", 42, 16);
}  // namespace path_record

namespace service_record {
inline constexpr Field kGid = field::gid("gid", 8);
inline constexpr Field kName = field::text("name", 48, 64);
inline constexpr Field kData = field::gid("data", 112);
}  // namespace service_record

// The IP address in a ServiceRecord of the address translation service (ATS).
std::optional<Address> ats_address(Bytes record);

}  // namespace rocesniff::wire
