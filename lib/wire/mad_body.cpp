#include "rocesniff/wire/mad_body.h"

#include <algorithm>

#include "rocesniff/wire/service.h"

namespace rocesniff::wire {
namespace {

constexpr std::size_t kSaDataOffset = 56;
constexpr std::size_t kSaHeaderSize = 20;  // RMPP counts it as payload.
constexpr std::size_t kAttributeOffset = 64;
constexpr std::size_t kSmpDataSize = 64;

constexpr Field kHopCount = field::number("hop_count", 7, 8);
constexpr Field kRmppType = field::number("rmpp_type", 25, 8);
constexpr Field kRmppFlags = field::hex("rmpp_flags", 26, 3, 5);
constexpr Field kRmppSegment = field::number("rmpp_segment", 28, 32);
constexpr Field kRmppLength = field::number("rmpp_length", 32, 32);
constexpr Field kRecordWords = field::number("attribute_offset", 44, 16);

constexpr Field kLidRoutedHeader[] = {field::hex("m_key", 24, 64)};
constexpr Field kDirectedHeader[] = {
    field::flag("returning", 4, 0), field::number("hop_pointer", 6, 8), kHopCount,
    field::hex("m_key", 24, 64),    field::number("dr_slid", 32, 16),   field::number("dr_dlid", 34, 16)};
constexpr Field kAdministrationHeader[] = {kRmppType,
                                           kRmppFlags,
                                           field::number("rmpp_status", 27, 8),
                                           kRmppSegment,
                                           kRmppLength,
                                           field::hex("sm_key", 36, 64),
                                           kRecordWords,
                                           field::hex("component_mask", 48, 64)};

Bytes part_of(Bytes bytes, std::size_t offset, std::size_t size) {
  return offset < bytes.size() ? bytes.subspan(offset, std::min(size, bytes.size() - offset)) : Bytes();
}

Bytes administration_record(const MadHeader& header, Bytes mad, std::size_t index) {
  constexpr unsigned kActive = 1, kData = 1;
  if (mad.size() < kSaDataOffset) return {};
  const bool segmented = (kRmppFlags.read(mad) & kActive) != 0;
  if (segmented && (kRmppType.read(mad) > kData || kRmppSegment.read(mad) > 1)) return {};
  Bytes records = part_of(mad, kSaDataOffset, kMadSize - kSaDataOffset);
  if (!header.is_response() || header.method == (mad_method::kGet | mad_method::kResponse) ||
      header.method == (mad_method::kDelete | mad_method::kResponse)) {
    return index == 0 ? records : Bytes();
  }
  // What follows a table's last record is not always zero, so with no length only the first one is certain.
  const std::size_t record_size = kRecordWords.read(mad) * 8;
  const std::size_t length = segmented ? kRmppLength.read(mad) : 0;
  records = part_of(records, 0, length >= kSaHeaderSize ? length - kSaHeaderSize : record_size);
  return part_of(records, index * record_size, record_size);
}

// Entry 0 of a path is not used.
Bytes path_at(Bytes mad, std::size_t offset) {
  if (!kHopCount.within(mad)) return {};
  return part_of(mad, offset + 1, std::min<std::size_t>(kHopCount.read(mad), 63));
}

}  // namespace

std::span<const Field> class_header_fields(const MadHeader& header) {
  switch (header.mgmt_class) {
    case mad_class::kSubnet: return kLidRoutedHeader;
    case mad_class::kSubnetDirected: return kDirectedHeader;
    case mad_class::kAdministration: return kAdministrationHeader;
    default: return {};
  }
}

Bytes attribute_bytes(const MadHeader& header, Bytes mad, std::size_t index) {
  if (header.is_response() && header.error() != 0) return {};
  if (header.mgmt_class == mad_class::kAdministration) return administration_record(header, mad, index);
  // A performance Get says in its attribute which port it asks about.
  if (index > 0 || (header.method == mad_method::kGet && header.mgmt_class != mad_class::kPerformance)) return {};
  return part_of(mad, kAttributeOffset, header.is_subnet() ? kSmpDataSize : kMadSize - kAttributeOffset);
}

std::size_t attribute_count(const MadHeader& header, Bytes mad) {
  std::size_t count = 0;
  while (!attribute_bytes(header, mad, count).empty()) ++count;
  return count;
}

Bytes initial_path(Bytes mad) { return path_at(mad, 128); }

Bytes return_path(Bytes mad) { return path_at(mad, 192); }

std::string_view text_of(const Field& field, Bytes bytes) {
  const Bytes part = part_of(bytes, field.byte, field.size());
  const std::string_view text(reinterpret_cast<const char*>(part.data()), part.size());
  return text.substr(0, text.find('\0'));
}

std::optional<Address> ats_address(Bytes record) {
  // Stacks vary the service ID for a port's further addresses, but not the name.
  if (!service_record::kData.within(record) ||
      text_of(service_record::kName, record) != "DAPL Address Translation Service") {
    return std::nullopt;
  }
  const std::uint8_t* ip = &record[service_record::kData.byte];
  if (Address::from_gid(ip).is_unspecified()) return std::nullopt;
  return padded_ip_address(ip, load64(ip) == 0 && load32(ip + 8) == 0);
}

}  // namespace rocesniff::wire
