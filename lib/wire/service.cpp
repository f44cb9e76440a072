#include "rocesniff/wire/service.h"

#include "rocesniff/wire/field.h"

namespace rocesniff::wire {
namespace {

constexpr CodeName kServicePorts[] = {
    {445, "smb-direct"}, {987, "lustre"},   {3260, "iser"},      {4420, "nvme-of"}, {5445, "smb-direct"},
    {7174, "rping"},     {8009, "nvme-of"}, {18515, "perftest"}, {18634, "rds"},    {20049, "nfs"},
};

bool is_rdma_cm(std::uint64_t service_id) { return service_id >> 24 == 1; }
bool is_sdp(std::uint64_t service_id) { return service_id >> 16 == 1; }
// The ID ends in a QP number. RFC 4755 starts it with 0x01, and Linux with 0x10.
bool is_ipoib(std::uint64_t service_id) {
  return service_id >> 24 == 0x01ULL << 32 || service_id >> 24 == 0x10ULL << 32;
}

// Opcode 0, both kinds of buffer descriptor or one, and a believable message size. RDMA-CM leaves less room, so there
// the fields are packed differently.
bool is_srp_login(Bytes data, bool under_rdma_cm) {
  if (data.size() < 64) return false;
  const std::uint8_t* login = data.data() + (under_rdma_cm ? kRdmaCmHeaderSize : 0);
  const bool opcode_fits = under_rdma_cm ? login[11] == 0 : load64(login) == 0;
  const unsigned formats = load16(login + (under_rdma_cm ? 8 : 24));
  const std::uint32_t size = load32(login + (under_rdma_cm ? 12 : 16));
  return opcode_fits && formats != 0 && (formats & ~6U) == 0 && size >= 64 && size <= 1U << 20;
}

struct EndpointLayout {
  std::size_t ip_version;
  std::size_t src_port;
  std::size_t addresses;
};
constexpr EndpointLayout kRdmaCmLayout{1, 2, 4};
constexpr EndpointLayout kSdpHelloLayout{17, 28, 32};

}  // namespace

Service service_of(std::uint64_t service_id) {
  const auto port = static_cast<std::uint16_t>(service_id);
  if (is_rdma_cm(service_id)) return {port, name_of(kServicePorts, port)};
  if (is_sdp(service_id)) return {port, "sdp"};
  return {std::nullopt, is_ipoib(service_id) ? "ipoib" : ""};
}

Service service_of(const CmMessage& request) {
  Service service = service_of(request.service_id);
  if (service.name.empty() && request.kind == CmKind::kReq &&
      is_srp_login(request.private_data, is_rdma_cm(request.service_id))) {
    service.name = "srp";
  }
  return service;
}

std::optional<IpEndpoints> ip_endpoints(const CmMessage& request) {
  const bool sdp = is_sdp(request.service_id);
  if (request.kind != CmKind::kReq && request.kind != CmKind::kSidrReq) return std::nullopt;
  if (!sdp && !is_rdma_cm(request.service_id)) return std::nullopt;
  const EndpointLayout& layout = sdp ? kSdpHelloLayout : kRdmaCmLayout;
  const Bytes data = request.private_data;
  if (data.size() < layout.addresses + 2 * sizeof(Address)) return std::nullopt;
  const unsigned version = data[layout.ip_version] >> 4;
  if (version != 4 && version != 6) return std::nullopt;
  return IpEndpoints{.src = padded_ip_address(&data[layout.addresses], version == 4),
                     .dst = padded_ip_address(&data[layout.addresses + sizeof(Address)], version == 4),
                     .src_port = load16(&data[layout.src_port]),
                     .dst_port = static_cast<std::uint16_t>(request.service_id),
                     .sdp = sdp};
}

ByteRanges decoded_private_data(const CmMessage& message) {
  ByteRanges ranges{};
  if (!nvme_reject_name(message).empty()) ranges[0] = {0, 4};
  if (const std::optional<IpEndpoints> ends = ip_endpoints(message)) {
    const EndpointLayout& layout = ends->sdp ? kSdpHelloLayout : kRdmaCmLayout;
    ranges[0] = {layout.ip_version, layout.ip_version + 1};
    ranges[1] = {layout.src_port, layout.addresses + 2 * sizeof(Address)};
  }
  if (service_of(message).name != "srp") return ranges;
  if (is_rdma_cm(message.service_id)) {
    ranges[2] = {kRdmaCmHeaderSize + 8, kRdmaCmHeaderSize + 16};
  } else {
    ranges[2] = {16, 26};
  }
  return ranges;
}

std::array<std::uint8_t, kRdmaCmHeaderSize> rdma_cm_header(const Address& src, std::uint16_t src_port,
                                                           const Address& dst) {
  std::array<std::uint8_t, kRdmaCmHeaderSize> header{};
  const bool ipv4 = src.is_ipv4() && dst.is_ipv4();
  header[kRdmaCmLayout.ip_version] = ipv4 ? 0x40 : 0x60;
  store16(&header[kRdmaCmLayout.src_port], src_port);
  std::uint8_t* at = &header[kRdmaCmLayout.addresses];
  for (const Address& address : {src, dst}) {
    store_native(at, address.bytes);
    if (ipv4) store16(at + 10, 0);
    at += sizeof address;
  }
  return header;
}

Address padded_ip_address(const std::uint8_t* sixteen_bytes, bool ipv4) {
  return ipv4 ? Address::from_ipv4(sixteen_bytes + 12) : Address::from_gid(sixteen_bytes);
}

}  // namespace rocesniff::wire
