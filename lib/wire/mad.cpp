#include "rocesniff/wire/mad.h"

#include <fmt/core.h>

#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/field.h"

// libibumad names only some of these. They are also metric labels, which must not change with its version.
namespace rocesniff::wire {
namespace {

constexpr CodeName kMadClasses[] = {
    {0x01, "SubnLID"}, {0x03, "SubnAdm"},  {0x04, "Perf"},       {0x05, "Baseboard"},
    {0x06, "DevMgt"},  {0x07, "CM"},       {0x08, "SNMP"},       {0x10, "DevAdm"},
    {0x11, "BootMgt"}, {0x12, "BootInfo"}, {0x21, "Congestion"}, {0x81, "SubnDR"},
};

constexpr CodeName kCommonMethods[] = {
    {0x01, "Get"},    {0x02, "Set"},         {0x03, "Send"},    {0x05, "Trap"},
    {0x06, "Report"}, {0x07, "TrapRepress"}, {0x81, "GetResp"}, {0x86, "ReportResp"},
};

constexpr CodeName kAdministrationMethods[] = {
    {0x12, "GetTable"},     {0x13, "GetTraceTable"}, {0x14, "GetMulti"},   {0x15, "Delete"},
    {0x92, "GetTableResp"}, {0x94, "GetMultiResp"},  {0x95, "DeleteResp"},
};

constexpr CodeName kCommonAttributes[] = {{0x01, "ClassPortInfo"}, {0x02, "Notice"}, {0x03, "InformInfo"}};

constexpr CodeName kSubnetAttributes[] = {
    {0x10, "NodeDescription"},
    {0x11, "NodeInfo"},
    {0x12, "SwitchInfo"},
    {0x14, "GUIDInfo"},
    {0x15, "PortInfo"},
    {0x16, "P_KeyTable"},
    {0x17, "SLtoVLMappingTable"},
    {0x18, "VLArbitrationTable"},
    {0x19, "LinearForwardingTable"},
    {0x1a, "RandomForwardingTable"},
    {0x1b, "MulticastForwardingTable"},
    {0x1c, "LinkSpeedWidthPairsTable"},
    {0x1d, "VendorSpecificMadsTable"},
    {0x1e, "HierarchyInfo"},
    {0x20, "SMInfo"},
    {0x30, "VendorDiag"},
    {0x31, "LedInfo"},
    {0x32, "CableInfo"},
    {0x33, "PortInfoExtended"},
    {0xff90, "MlnxExtPortInfo"},
};

constexpr CodeName kAdministrationAttributes[] = {
    {0x11, "NodeRecord"},
    {0x12, "PortInfoRecord"},
    {0x13, "SLtoVLMappingTableRecord"},
    {0x14, "SwitchInfoRecord"},
    {0x15, "LinearForwardingTableRecord"},
    {0x16, "RandomForwardingTableRecord"},
    {0x17, "MulticastForwardingTableRecord"},
    {0x18, "SMInfoRecord"},
    {0x19, "LinkSpeedWidthPairsTableRecord"},
    {0x20, "LinkRecord"},
    {0x30, "GuidInfoRecord"},
    {0x31, "ServiceRecord"},
    {0x33, "P_KeyTableRecord"},
    {0x35, "PathRecord"},
    {0x36, "VLArbitrationTableRecord"},
    {0x38, "MCMemberRecord"},
    {0x39, "TraceRecord"},
    {0x3a, "MultiPathRecord"},
    {0x3b, "ServiceAssociationRecord"},
    {0x3c, "HierarchyInfoRecord"},
    {0x3d, "CableInfoRecord"},
    {0x3e, "PortInfoExtendedRecord"},
    {0xf3, "InformInfoRecord"},
};

constexpr CodeName kPerformanceAttributes[] = {
    {0x10, "PortSamplesControl"},
    {0x11, "PortSamplesResult"},
    {0x12, "PortCounters"},
    {0x15, "PortRcvErrorDetails"},
    {0x16, "PortXmitDiscardDetails"},
    {0x17, "PortOpRcvCounters"},
    {0x18, "PortFlowCtlCounters"},
    {0x19, "PortVLOpPackets"},
    {0x1a, "PortVLOpData"},
    {0x1b, "PortVLXmitFlowCtlUpdateErrors"},
    {0x1c, "PortVLXmitWaitCounters"},
    {0x1d, "PortCountersExtended"},
    {0x1e, "PortSamplesResultExtended"},
    {0x1f, "PortExtendedSpeedsCounters"},
    {0x30, "SwPortVLCongestion"},
    {0x36, "PortXmitDataSL"},
    {0x37, "PortRcvDataSL"},
};

constexpr CodeName kDeviceAttributes[] = {
    {0x10, "IOUnitInfo"},    {0x11, "IOControllerProfile"}, {0x12, "ServiceEntries"}, {0x20, "DiagnosticTimeout"},
    {0x21, "PrepareToTest"}, {0x22, "TestDeviceOnce"},      {0x23, "TestDeviceLoop"}, {0x24, "DiagCode"},
};

constexpr CodeName kCmAttributes[] = {
    {0x10, "REQ"},      {0x11, "MRA"},      {0x12, "REJ"}, {0x13, "REP"}, {0x14, "RTU"}, {0x15, "DREQ"}, {0x16, "DREP"},
    {0x17, "SIDR_REQ"}, {0x18, "SIDR_REP"}, {0x19, "LAP"}, {0x1a, "APR"}, {0x1b, "SAP"}, {0x1c, "SPR"},
};

constexpr CodeName kCommonErrors[] = {
    {0x01, "busy"},
    {0x02, "redirect"},
    {0x04, "unsupported version"},
    {0x08, "unsupported method"},
    {0x0c, "unsupported attribute"},
    {0x1c, "invalid value"},
};

constexpr CodeName kAdministrationErrors[] = {
    {0x100, "no resources"}, {0x200, "invalid request"},    {0x300, "no records"}, {0x400, "too many records"},
    {0x500, "invalid GID"},  {0x600, "too few components"}, {0x700, "denied"},
};

std::span<const CodeName> attributes_of(std::uint8_t mgmt_class) {
  switch (mgmt_class) {
    case mad_class::kSubnet:
    case mad_class::kSubnetDirected: return kSubnetAttributes;
    case mad_class::kAdministration: return kAdministrationAttributes;
    case mad_class::kPerformance: return kPerformanceAttributes;
    case mad_class::kDevice: return kDeviceAttributes;
    case mad_class::kCm: return kCmAttributes;
    default: return {};
  }
}

std::string name_or_number(std::string_view name, unsigned number, int digits) {
  return name.empty() ? fmt::format("0x{:0{}x}", number, digits) : std::string(name);
}

}  // namespace

std::optional<MadHeader> parse_mad_header(Bytes mad) {
  if (mad.size() < kMadHeaderSize) return std::nullopt;
  return MadHeader{.base_version = mad[0],
                   .mgmt_class = mad[1],
                   .class_version = mad[2],
                   .method = mad[3],
                   .status = load16(&mad[4]),
                   .class_specific = load16(&mad[6]),
                   .transaction_id = load64(&mad[8]),
                   .attr_id = load16(&mad[16]),
                   .attr_modifier = load32(&mad[20])};
}

bool is_known_mad(Bytes mad) {
  const std::optional<MadHeader> header = parse_mad_header(mad);
  // attributes_of() has the classes that we decode.
  return header && header->base_version == 1 && !attributes_of(header->mgmt_class).empty() &&
         !mad_method_name(header->mgmt_class, header->method).empty();
}

bool is_known_mad(const Frame& frame, const Packet& packet) {
  return packet.has(Packet::kMad) && packet.payload_length == kMadSize && is_known_mad(payload_bytes(frame, packet));
}

MadBytes build_mad(const MadHeader& header) {
  MadBytes mad{header.base_version, header.mgmt_class, header.class_version, header.method};
  store16(&mad[4], header.status);
  store16(&mad[6], header.class_specific);
  store64(&mad[8], header.transaction_id);
  store16(&mad[16], header.attr_id);
  store32(&mad[20], header.attr_modifier);
  return mad;
}

PacketSpec mad_packet(const Route& route, const MadBytes& mad, std::uint32_t psn) {
  PacketSpec spec{.route = route, .headers = {.bth = {.opcode = kUdSendOnly, .psn = psn}}, .payload = mad};
  if (MadHeader{.mgmt_class = mad[1]}.is_subnet()) {
    spec.route.virtual_lane = 15;
  } else {
    spec.headers.bth.dest_qp = 1;
    spec.headers.deth = {.qkey = kGeneralServicesQkey, .source_qp = 1};
  }
  return spec;
}

std::string_view mad_class_name(std::uint8_t mgmt_class) { return name_of(kMadClasses, mgmt_class); }

std::string_view mad_method_name(std::uint8_t mgmt_class, std::uint8_t method) {
  const std::string_view common = name_of(kCommonMethods, method);
  return mgmt_class == mad_class::kAdministration ? name_of(kAdministrationMethods, method, common) : common;
}

std::string_view mad_attribute_name(std::uint8_t mgmt_class, std::uint16_t attr_id) {
  return name_of(attributes_of(mgmt_class), attr_id, name_of(kCommonAttributes, attr_id));
}

std::string_view mad_error_name(const MadHeader& header) {
  const std::string_view common = name_of(kCommonErrors, header.error());
  return header.mgmt_class == mad_class::kAdministration ? name_of(kAdministrationErrors, header.error(), common)
                                                         : common;
}

std::string mad_name(const MadHeader& header) {
  return fmt::format("{}.{}.{}", name_or_number(mad_class_name(header.mgmt_class), header.mgmt_class, 2),
                     name_or_number(mad_method_name(header.mgmt_class, header.method), header.method, 2),
                     name_or_number(mad_attribute_name(header.mgmt_class, header.attr_id), header.attr_id, 4));
}

}  // namespace rocesniff::wire
