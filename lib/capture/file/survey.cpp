#include "rocesniff/capture/file/survey.h"

#include <fmt/format.h>
#include <net/ethernet.h>
#include <netinet/in.h>

#include <algorithm>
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
