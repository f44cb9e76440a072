#include "rocesniff/wire/cm_fields.h"
#include "rocesniff/wire/mad_body.h"

// The attributes that people look for, as OpenSM's ib_types.h lays them out.
namespace rocesniff::wire {
namespace {

using field::coded;
using field::flag;
using field::gid;
using field::hex;
using field::number;
using field::text;

template <const auto& kTable>
std::string_view named(unsigned code) {
  return name_of(kTable, code);
}

constexpr CodeName kNodeTypes[] = {{1, "CA"}, {2, "Switch"}, {3, "Router"}};
constexpr CodeName kPortStates[] = {{0, "NoChange"}, {1, "Down"},   {2, "Init"},
                                    {3, "Armed"},    {4, "Active"}, {5, "ActiveDefer"}};
constexpr CodeName kPhysicalStates[] = {{0, "NoChange"},
                                        {1, "Sleep"},
                                        {2, "Polling"},
                                        {3, "Disabled"},
                                        {4, "PortConfigurationTraining"},
                                        {5, "LinkUp"},
                                        {6, "LinkErrorRecovery"},
                                        {7, "PhyTest"}};
constexpr CodeName kLinkWidths[] = {{1, "1x"}, {2, "4x"}, {4, "8x"}, {8, "12x"}, {16, "2x"}};
constexpr CodeName kLinkSpeeds[] = {{1, "SDR"}, {2, "DDR"}, {4, "QDR"}};
constexpr CodeName kExtendedSpeeds[] = {{1, "FDR"}, {2, "EDR"}, {4, "HDR"}, {8, "NDR"}};
constexpr CodeName kSmStates[] = {{0, "NotActive"}, {1, "Discovering"}, {2, "Standby"}, {3, "Master"}};
constexpr CodeName kRates[] = {{2, "2.5 Gb/s"},  {3, "10 Gb/s"},   {4, "30 Gb/s"},   {5, "5 Gb/s"},    {6, "20 Gb/s"},
                               {7, "40 Gb/s"},   {8, "60 Gb/s"},   {9, "80 Gb/s"},   {10, "120 Gb/s"}, {11, "14 Gb/s"},
                               {12, "56 Gb/s"},  {13, "112 Gb/s"}, {14, "168 Gb/s"}, {15, "25 Gb/s"},  {16, "100 Gb/s"},
                               {17, "200 Gb/s"}, {18, "300 Gb/s"}, {19, "28 Gb/s"},  {20, "50 Gb/s"},  {21, "400 Gb/s"},
                               {22, "600 Gb/s"}, {23, "800 Gb/s"}, {24, "1200 Gb/s"}};
constexpr CodeName kTraps[] = {{64, "GID in service"},
                               {65, "GID out of service"},
                               {66, "multicast group created"},
                               {67, "multicast group deleted"},
                               {128, "link state changed"},
                               {129, "link integrity threshold"},
                               {130, "buffer overrun threshold"},
                               {131, "flow control watchdog"},
                               {144, "local change"},
                               {145, "system image GUID changed"},
                               {256, "bad M_Key"},
                               {257, "bad P_Key"},
                               {258, "bad Q_Key"},
                               {259, "bad P_Key at a switch port"}};

constexpr Field kClassPortInfo[] = {number("base_version", 0, 8),     number("class_version", 1, 8),
                                    hex("capability_mask", 2, 16),    hex("capability_mask2", 4, 27),
                                    number("response_time", 7, 5, 3), gid("redirect_gid", 8),
                                    number("redirect_lid", 28, 16),   hex("redirect_qp", 33, 24)};

constexpr Field kNotice[] = {flag("generic", 0, 0),          number("type", 0, 7, 1),
                             number("producer_type", 1, 24), coded("trap", named<kTraps>, 4, 16),
                             number("issuer_lid", 6, 16),    flag("toggle", 8, 0),
                             number("count", 8, 15, 1)};

constexpr Field kNodeDescription[] = {text("description", 0, 64)};

constexpr Field kNodeInfo[] = {
    number("base_version", 0, 8), number("class_version", 1, 8),   coded("node_type", named<kNodeTypes>, 2, 8),
    number("ports", 3, 8),        hex("system_image_guid", 4, 64), hex("node_guid", 12, 64),
    hex("port_guid", 20, 64),     number("partition_cap", 28, 16), hex("device_id", 30, 16),
    hex("revision", 32, 32),      number("local_port", 36, 8),     hex("vendor_id", 37, 24)};

constexpr Field kSwitchInfo[] = {
    number("linear_fdb_cap", 0, 16),  number("random_fdb_cap", 2, 16), number("multicast_fdb_cap", 4, 16),
    number("linear_fdb_top", 6, 16),  number("default_port", 8, 8),    number("life_time", 11, 5),
    flag("port_state_change", 11, 5), number("lids_per_port", 12, 16), number("partition_enforcement_cap", 14, 16),
    flag("enhanced_port0", 16, 4)};

constexpr Field kPortInfo[] = {hex("m_key", 0, 64),
                               hex("gid_prefix", 8, 64),
                               number("lid", 16, 16),
                               number("sm_lid", 18, 16),
                               hex("capability_mask", 20, 32),
                               hex("diag_code", 24, 16),
                               number("m_key_lease", 26, 16),
                               number("local_port", 28, 8),
                               hex("link_width_enabled", 29, 8),
                               hex("link_width_supported", 30, 8),
                               coded("link_width_active", named<kLinkWidths>, 31, 8),
                               hex("link_speed_supported", 32, 4),
                               coded("port_state", named<kPortStates>, 32, 4, 4),
                               coded("physical_state", named<kPhysicalStates>, 33, 4),
                               coded("link_down_default_state", named<kPhysicalStates>, 33, 4, 4),
                               number("lmc", 34, 3, 5),
                               coded("link_speed_active", named<kLinkSpeeds>, 35, 4),
                               hex("link_speed_enabled", 35, 4, 4),
                               coded("neighbor_mtu", mtu_name, 36, 4),
                               number("sm_sl", 36, 4, 4),
                               number("vl_cap", 37, 4),
                               number("vl_high_limit", 38, 8),
                               coded("mtu_cap", mtu_name, 41, 4, 4),
                               number("vl_stall_count", 42, 3),
                               number("hoq_life", 42, 5, 3),
                               number("operational_vls", 43, 4),
                               number("m_key_violations", 44, 16),
                               number("pkey_violations", 46, 16),
                               number("qkey_violations", 48, 16),
                               number("guid_cap", 50, 8),
                               flag("client_reregister", 51, 0),
                               number("subnet_timeout", 51, 5, 3),
                               number("response_time", 52, 5, 3),
                               number("local_phy_errors", 53, 4),
                               number("overrun_errors", 53, 4, 4),
                               coded("link_speed_ext_active", named<kExtendedSpeeds>, 62, 4)};

constexpr Field kSmInfo[] = {hex("guid", 0, 64), hex("sm_key", 8, 64), number("activity_count", 16, 32),
                             number("priority", 20, 4), coded("state", named<kSmStates>, 20, 4, 4)};

constexpr Field kNodeRecord[] = {number("lid", 0, 16), text("description", 44, 64)};
constexpr Field kPortInfoRecord[] = {number("end_port_lid", 0, 16), number("port", 2, 8)};
constexpr Field kLinkRecord[] = {number("from_lid", 0, 16), number("from_port", 2, 8), number("to_port", 3, 8),
                                 number("to_lid", 4, 16)};

constexpr Field kServiceRecord[] = {hex("service_id", 0, 64), service_record::kGid, hex("pkey", 24, 16),
                                    number("lease", 28, 32), service_record::kName};

constexpr Field kPathRecord[] = {hex("service_id", 0, 64),
                                 path_record::kDgid,
                                 path_record::kSgid,
                                 path_record::kDlid,
                                 path_record::kSlid,
                                 hex("flow_label", 44, 20, 4),
                                 number("hop_limit", 47, 8),
                                 number("traffic_class", 48, 8),
                                 flag("reversible", 49, 0),
                                 number("paths", 49, 7, 1),
                                 hex("pkey", 50, 16),
                                 number("qos_class", 52, 12),
                                 number("sl", 53, 4, 4),
                                 number("mtu_selector", 54, 2),
                                 coded("mtu", mtu_name, 54, 6, 2),
                                 number("rate_selector", 55, 2),
                                 coded("rate", named<kRates>, 55, 6, 2),
                                 number("packet_life_selector", 56, 2),
                                 number("packet_life", 56, 6, 2),
                                 number("preference", 57, 8)};

constexpr Field kMcMemberRecord[] = {gid("mgid", 0),
                                     gid("port_gid", 16),
                                     hex("qkey", 32, 32),
                                     number("mlid", 36, 16),
                                     coded("mtu", mtu_name, 38, 6, 2),
                                     number("traffic_class", 39, 8),
                                     hex("pkey", 40, 16),
                                     coded("rate", named<kRates>, 42, 6, 2),
                                     number("sl", 44, 4),
                                     hex("flow_label", 44, 20, 4),
                                     number("hop_limit", 47, 8),
                                     number("scope", 48, 4),
                                     hex("join_state", 48, 4, 4)};

constexpr Field kPortCounters[] = {number("port", 1, 8),
                                   hex("counter_select", 2, 16),
                                   number("symbol_errors", 4, 16),
                                   number("link_error_recoveries", 6, 8),
                                   number("link_downed", 7, 8),
                                   number("rcv_errors", 8, 16),
                                   number("rcv_remote_physical_errors", 10, 16),
                                   number("rcv_switch_relay_errors", 12, 16),
                                   number("xmit_discards", 14, 16),
                                   number("xmit_constraint_errors", 16, 8),
                                   number("rcv_constraint_errors", 17, 8),
                                   number("local_link_integrity_errors", 19, 4),
                                   number("excessive_buffer_overruns", 19, 4, 4),
                                   number("vl15_dropped", 22, 16),
                                   number("xmit_data", 24, 32),
                                   number("rcv_data", 28, 32),
                                   number("xmit_packets", 32, 32),
                                   number("rcv_packets", 36, 32),
                                   number("xmit_wait", 40, 32)};

constexpr Field kPortCountersExtended[] = {number("port", 1, 8),
                                           hex("counter_select", 2, 16),
                                           number("xmit_data", 8, 64),
                                           number("rcv_data", 16, 64),
                                           number("xmit_packets", 24, 64),
                                           number("rcv_packets", 32, 64),
                                           number("unicast_xmit_packets", 40, 64),
                                           number("unicast_rcv_packets", 48, 64),
                                           number("multicast_xmit_packets", 56, 64),
                                           number("multicast_rcv_packets", 64, 64)};

constexpr Field kIoUnitInfo[] = {number("change_id", 0, 16), number("max_controllers", 2, 8)};
constexpr Field kIoControllerProfile[] = {
    hex("guid", 0, 64),         hex("vendor_id", 8, 24), hex("device_id", 12, 32),         hex("io_class", 28, 16),
    hex("io_subclass", 30, 16), hex("protocol", 32, 16), number("service_entries", 54, 8), text("description", 64, 64)};
// The first of four.
constexpr Field kServiceEntry[] = {text("name", 0, 40), hex("service_id", 40, 64)};

struct KnownAttribute {
  std::uint8_t mgmt_class;
  std::uint16_t attr_id;
  AttributeLayout layout;
};

constexpr std::uint8_t kAnyClass = 0;

constexpr KnownAttribute kKnownAttributes[] = {
    {kAnyClass, 0x01, {"class_port_info", kClassPortInfo}},
    {kAnyClass, kAttrNotice, {"notice", kNotice}},
    {mad_class::kSubnet, 0x10, {"node_description", kNodeDescription}},
    {mad_class::kSubnet, 0x11, {"node_info", kNodeInfo}},
    {mad_class::kSubnet, 0x12, {"switch_info", kSwitchInfo}},
    {mad_class::kSubnet, 0x15, {"port_info", kPortInfo}},
    {mad_class::kSubnet, 0x20, {"sm_info", kSmInfo}},
    {mad_class::kAdministration, 0x11, {"node_record", kNodeRecord, kNodeInfo, 4}},
    {mad_class::kAdministration, 0x12, {"port_info_record", kPortInfoRecord, kPortInfo, 4}},
    {mad_class::kAdministration, 0x20, {"link_record", kLinkRecord}},
    {mad_class::kAdministration, kAttrServiceRecord, {"service_record", kServiceRecord}},
    {mad_class::kAdministration, kAttrPathRecord, {"path_record", kPathRecord}},
    {mad_class::kAdministration, 0x38, {"mcmember_record", kMcMemberRecord}},
    {mad_class::kPerformance, 0x12, {"port_counters", kPortCounters}},
    {mad_class::kPerformance, 0x1d, {"port_counters_extended", kPortCountersExtended}},
    {mad_class::kDevice, 0x10, {"io_unit_info", kIoUnitInfo}},
    {mad_class::kDevice, 0x11, {"io_controller_profile", kIoControllerProfile}},
    {mad_class::kDevice, 0x12, {"service_entry", kServiceEntry}},
};

}  // namespace

const AttributeLayout* attribute_layout(const MadHeader& header) {
  const std::uint8_t mgmt_class = header.is_subnet() ? mad_class::kSubnet : header.mgmt_class;
  // In other classes the attribute starts elsewhere.
  const bool known_class = mgmt_class == mad_class::kSubnet || mgmt_class == mad_class::kAdministration ||
                           mgmt_class == mad_class::kPerformance || mgmt_class == mad_class::kDevice;
  if (!known_class) return nullptr;
  for (const KnownAttribute& known : kKnownAttributes) {
    if (known.attr_id == header.attr_id && (known.mgmt_class == mgmt_class || known.mgmt_class == kAnyClass)) {
      return &known.layout;
    }
  }
  return nullptr;
}

}  // namespace rocesniff::wire
