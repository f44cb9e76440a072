#include "rocesniff/capture/file/survey.h"

#include <fmt/format.h>
#include <net/ethernet.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "rocesniff/base/text.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/envelope.h"

namespace rocesniff::capture {
namespace {

constexpr std::uint16_t kPerftestPort = 18515;
constexpr std::uint32_t kShortestWithBth = 54;

struct ProtocolName {
  int number;
  const char* name;
};

constexpr ProtocolName kEtherTypeNames[] = {
    {ETH_P_ARP, "ARP"},  {ETH_P_LLDP, "LLDP"},    {ETH_P_PAUSE, "pause"},   {ETH_P_SLOW, "LACP"},
    {ETH_P_1588, "PTP"}, {ETH_P_MPLS_UC, "MPLS"}, {ETH_P_MACSEC, "MACsec"}, {0x8915, "cut RoCEv1"},
};
constexpr ProtocolName kIpProtocolNames[] = {
    {IPPROTO_TCP, "TCP"},   {IPPROTO_UDP, "UDP"}, {IPPROTO_ICMP, "ICMP"}, {IPPROTO_ICMPV6, "ICMPv6"},
    {IPPROTO_IGMP, "IGMP"}, {IPPROTO_GRE, "GRE"}, {IPPROTO_ESP, "ESP"},
};

std::string protocol_name(std::span<const ProtocolName> names, int number, const char* otherwise) {
  const auto found = std::find_if(names.begin(), names.end(), [number](const auto& n) { return n.number == number; });
  return found != names.end() ? found->name : otherwise;
}

// Protocols that someone who looks for RDMA may have captured instead. Earlier rows win.
struct Lookalike {
  int ip_protocol;
  std::array<std::uint16_t, 3> ports;
  const char* name;
  const char* remark;
};
constexpr const char* kIwarp = "iWARP";
constexpr Lookalike kLookalikes[] = {
    {IPPROTO_TCP, {}, kIwarp, "iWARP is RDMA over TCP, which rocesniff does not decode. Wireshark does."},
    {IPPROTO_UDP,
     {4793},
     "Ultra Ethernet",
     "Ultra Ethernet has a transport of its own, which rocesniff does not decode."},
    {IPPROTO_UDP,
     {6343},
     "sFlow",
     "sFlow holds samples of headers. Samples cannot be diagnosed, because that takes every PSN of a connection: "
     "mirror the switch port, or capture on the host with rocesniffd --dev."},
    {IPPROTO_UDP,
     {2055, 4739, 9995},
     "NetFlow or IPFIX",
     "Flow records hold no packets, so they cannot be diagnosed: mirror the switch port, or capture on the host with "
     "rocesniffd --dev."},
    {IPPROTO_TCP, {4420, 8009}, "NVMe/TCP", "This NVMe traffic runs over TCP, not RDMA: see `nvme list-subsys`."},
};

// 0 beyond the end, which no port or key of interest is.
std::uint16_t field_at(wire::Bytes bytes, std::size_t at) {
  return at + 2 <= bytes.size() ? wire::load16(&bytes[at]) : 0;
}

bool looks_like_roce(const wire::Frame& frame, wire::Link link, std::uint16_t port) {
  const wire::Packet packet = wire::decode(frame, {.link = link, .udp_port = port});
  if (packet.kind != wire::FrameKind::kPacket) return false;
  // Where the ICRC is cut off, or a mirror has changed the port, the default partition key is a fair sign.
  return packet.icrc == wire::Icrc::kGood || field_at(frame.bytes(), packet.bth_offset + 2) == 0xffff;
}

// MPA's opening frames (RFC 5044), or a segment that is exactly one FPDU with version 1 of both DDP and RDMAP.
bool looks_like_iwarp(wire::Bytes payload, std::size_t payload_length) {
  constexpr std::string_view kGreeting = "MPA ID Re";
  if (payload.size() >= kGreeting.size() && std::equal(kGreeting.begin(), kGreeting.end(), payload.begin()))
    return true;
  constexpr std::size_t kShortestDdpHeader = 14, kCrcSize = 4;
  const std::size_t length = field_at(payload, 0);
  return length >= kShortestDdpHeader && (2 + length + 3) / 4 * 4 + kCrcSize == payload_length &&
         (field_at(payload, 2) & 0x3ff0) == 0x0140;
}

const char* lookalike_name(wire::Bytes frame, const wire::Envelope& at) {
  if (at.transport_offset == 0) return nullptr;
  if (at.ip_protocol == IPPROTO_TCP) {
    const std::size_t start = at.transport_offset + (field_at(frame, at.transport_offset + 12) >> 12) * 4U;
    const std::size_t end =
        at.network_offset + (at.ether_type == ETH_P_IP ? field_at(frame, at.network_offset + 2)
                                                       : wire::kIpv6Size + field_at(frame, at.network_offset + 4));
    if (start < frame.size() && looks_like_iwarp(frame.subspan(start), end - start)) return kIwarp;
  }
  const std::uint16_t source = at.ip_protocol == IPPROTO_TCP ? field_at(frame, at.transport_offset) : 0;
  const std::uint16_t destination = field_at(frame, at.transport_offset + 2);
  for (const Lookalike& row : kLookalikes) {
    const auto matches = [=](std::uint16_t port) { return port != 0 && (port == source || port == destination); };
    if (row.ip_protocol == at.ip_protocol && std::any_of(row.ports.begin(), row.ports.end(), matches)) return row.name;
  }
  return nullptr;
}

// Where a RoCEv2 packet starts inside a wrapper that the decoder does not know.
std::optional<std::size_t> wrapped_roce_offset(wire::Bytes frame) {
  constexpr std::size_t kLongestWrapper = 192;
  for (std::size_t at = 2; at < std::min(frame.size(), kLongestWrapper); ++at) {
    const std::uint16_t type = field_at(frame, at - 2);
    if ((type == ETH_P_IP || type == ETH_P_IPV6) &&
        looks_like_roce(wire::Frame::whole(frame.subspan(at)), wire::Link::kRawIp, wire::kRoceV2Port)) {
      return at;
    }
  }
  return std::nullopt;
}

}  // namespace

void Survey::add(std::span<const wire::Frame> frames, wire::Link link) {
  for (const wire::Frame& frame : frames) {
    if (++frames_ <= kMostExamined) examine(frame, link);
  }
}

void Survey::examine(const wire::Frame& frame, wire::Link link) {
  if (frame.captured == 0 || link == wire::Link::kInfiniBand) {
    ++protocols_[frame.captured == 0 ? "on other links" : "InfiniBand without a BTH"];
    return;
  }
  const wire::Envelope envelope = wire::open_envelope(frame, link);
  if (const char* name = lookalike_name(frame.bytes(), envelope)) {
    ++protocols_[name];
    return;
  }
  if (const std::optional<std::size_t> offset = wrapped_roce_offset(frame.bytes())) ++wrapped_roce_[*offset];
  const bool ip = envelope.ether_type == ETH_P_IP || envelope.ether_type == ETH_P_IPV6;
  ++protocols_[ip ? protocol_name(kIpProtocolNames, envelope.ip_protocol, "other IP")
                  : protocol_name(kEtherTypeNames, envelope.ether_type, "other")];

  const std::uint16_t port =
      envelope.transport_offset != 0 ? field_at(frame.bytes(), envelope.transport_offset + 2) : 0;
  if (envelope.ip_protocol == IPPROTO_TCP && port == kPerftestPort) ++perftest_setup_;
  if (envelope.ip_protocol == IPPROTO_UDP && port != 0 && looks_like_roce(frame, link, port)) ++roce_like_ports_[port];
  const bool could_be_rdma = envelope.kind == wire::FrameKind::kMalformed || frame.captured < kShortestWithBth;
  if (could_be_rdma && frame.captured < frame.wire_length) ++cut_before_bth_;
}

std::string Survey::contents() const {
  std::vector<std::pair<std::string, std::uint64_t>> largest(protocols_.begin(), protocols_.end());
  std::stable_sort(largest.begin(), largest.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> parts;
  parts.reserve(largest.size());
  for (const auto& [name, count] : largest) parts.push_back(with_commas(count) + " " + name);
  const std::string scope = frames_ > kMostExamined ? "the first " + with_commas(kMostExamined) + " are " : "";
  return fmt::format("{}{}", scope, fmt::join(parts, ", "));
}

std::string Survey::likely_reason() const {
  const auto fewer = [](const auto& a, const auto& b) { return a.second < b.second; };
  if (const auto port = std::max_element(roce_like_ports_.begin(), roce_like_ports_.end(), fewer);
      port != roce_like_ports_.end()) {
    return fmt::format("What goes to UDP port {0} looks like RoCEv2 ({1}): try --udp-port {0}.", port->first,
                       count_of(port->second, "frame"));
  }
  if (const auto offset = std::max_element(wrapped_roce_.begin(), wrapped_roce_.end(), fewer);
      offset != wrapped_roce_.end()) {
    return fmt::format("RoCEv2 lies inside an unknown wrapper ({}). Remove it with: editcap -L -C {} -T rawip IN OUT",
                       count_of(offset->second, "frame"), offset->first);
  }
  for (const Lookalike& row : kLookalikes) {
    // A few such frames are background traffic, and do not explain the capture.
    const auto found = protocols_.find(row.name);
    const bool rdma = row.name == kIwarp;
    if (found != protocols_.end() && (rdma || found->second * 4 >= std::min(frames_, kMostExamined))) return row.remark;
  }
  if (cut_before_bth_ > 0) {
    return "The snap length cut frames before the end of the RDMA header: capture with -s 128 or more.";
  }
  if (protocols_.contains("ESP") || protocols_.contains("MACsec")) {
    return "Some of it is encrypted, and RDMA inside that cannot be seen: capture on the host, with rocesniffd --dev.";
  }
  return fmt::format(
      "{}RDMA bypasses the kernel, so a capture on the network interface misses it: capture on the RDMA device "
      "instead, as with rocesniffd --dev mlx5_0.",
      perftest_setup_ > 0 ? "TCP port 18515 is the set-up of perftest, so RDMA probably did run. " : "");
}

std::string Survey::explain() const {
  if (frames_ == 0) {
    return "No RDMA packets: the capture has no frames at all. Nothing crossed that port, or a capture filter matched "
           "nothing. RDMA bypasses the kernel, so capture on the RDMA device, as with rocesniffd --dev mlx5_0.";
  }
  return fmt::format("No RDMA packets in {}: {}. {}", count_of(frames_, "frame"), contents(), likely_reason());
}

}  // namespace rocesniff::capture
