#include "bundle/anonymizer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "rocesniff/base/error.h"
#include "rocesniff/capture/file/merge.h"
#include "rocesniff/store/pcap_output.h"
#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/envelope.h"
#include "rocesniff/wire/icrc.h"
#include "rocesniff/wire/service.h"

namespace rocesniff::tool {
namespace {

wire::Mac mac_for(const wire::Address& mapped) {
  return {2, 0, 0, mapped.bytes[13], mapped.bytes[14], mapped.bytes[15]};
}

wire::TransportHeaders without_secrets(const wire::TransportHeaders& original, bool mad) {
  wire::TransportHeaders headers{.bth = original.bth, .feth = original.feth, .aeth = original.aeth};
  headers.bth.pkey = 0xffff;
  headers.deth = {mad ? wire::kGeneralServicesQkey : 0, original.deth.source_qp};
  headers.reth.length = original.reth.length;
  return headers;
}

bool is_fixed_word(const std::string& key) {
  return key == "kind" || key == "severity" || key == "where" || key == "device" || key == "opened" || key == "cause" ||
         key.ends_with("time");
}

}  // namespace

wire::Route Anonymizer::route_of(const wire::Frame& frame, const wire::Packet& packet) {
  wire::Route route{.encap = packet.encap, .src = map(packet.src), .dst = map(packet.dst)};
  route.src_mac = mac_for(route.src);
  route.dst_mac = mac_for(route.dst);
  if (packet.has(wire::Packet::kHasVlan)) route.vlan_tci = packet.vlan_tci;
  route.traffic_class = packet.traffic_class;
  route.ip_id = packet.ip_id;
  route.udp_source_port = packet.udp_source_port;
  if (packet.encap == wire::Encap::kInfiniBand) {
    const std::uint8_t* lrh = frame.data + packet.network_offset;
    route.virtual_lane = lrh[0] >> 4;
    route.service_level = lrh[1] >> 4;
    route.dst_lid = map(wire::Address::from_lid(wire::load16(lrh + 2))).lid();
    route.src_lid = map(wire::Address::from_lid(wire::load16(lrh + 6))).lid();
  }
  return route;
}

wire::MadBytes Anonymizer::bare_mad(wire::Bytes mad) {
  if (std::optional<wire::CmMessage> message = wire::parse_cm(mad)) {
    message->private_data = {};
    message->ca_guid = message->qkey = 0;
    message->pkey = 0xffff;
    // Other service IDs may be a GUID.
    if (!wire::service_of(message->service_id).port) message->service_id = 0;
    message->local_gid = map(message->local_gid);
    message->remote_gid = map(message->remote_gid);
    message->local_lid = map(wire::Address::from_lid(message->local_lid)).lid();
    message->remote_lid = map(wire::Address::from_lid(message->remote_lid)).lid();
    return wire::build_cm(*message);
  }
  const std::optional<wire::MadHeader> header = wire::parse_mad_header(mad);
  return header ? wire::build_mad(*header) : wire::MadBytes{};
}

wire::Frame Anonymizer::rebuild(const wire::Frame& frame, const wire::Packet& packet, std::uint32_t packet_end) {
  const bool mad = packet.has(wire::Packet::kMad);
  const wire::Bytes transport = wire::transport_bytes(frame, packet);
  wire::PacketSpec spec{.route = route_of(frame, packet),
                        .headers = without_secrets(wire::parse_headers(transport).value(), mad),
                        .keep_pad_count = true};
  const std::uint32_t around_payload = packet.bth_offset + wire::kBthSize +
                                       wire::opcode_info(packet.opcode).header_bytes + spec.headers.bth.pad_count +
                                       wire::kIcrcSize;
  std::vector<std::uint8_t> payload(packet_end - std::min(packet_end, around_payload));
  if (mad)
    std::copy_n(bare_mad(wire::payload_bytes(frame, packet)).begin(), std::min(payload.size(), wire::kMadSize),
                payload.begin());
  spec.payload = payload;
  buffer_ = wire::build(spec);

  const auto size = static_cast<std::uint32_t>(buffer_.size());
  const bool infiniband = packet.encap == wire::Encap::kInfiniBand;
  const std::uint32_t icrc_end = size - (infiniband ? wire::kVcrcSize : 0);
  if (packet.icrc == wire::Icrc::kBad) {
    buffer_[icrc_end - 1] ^= 0xff;
    if (infiniband) {
      const std::uint16_t vcrc = wire::compute_vcrc({buffer_.data(), icrc_end});
      buffer_[icrc_end] = vcrc & 0xff;
      buffer_[icrc_end + 1] = vcrc >> 8;
    }
  }
  if (packet.icrc != wire::Icrc::kUnchecked) return {buffer_.data(), frame.time, size, size};
  const std::size_t bth_offset =
      wire::built_payload_offset(spec) - wire::kBthSize - wire::opcode_info(packet.opcode).header_bytes;
  const std::size_t kept = bth_offset + (mad ? frame.captured - packet.bth_offset : transport.size());
  return {buffer_.data(), frame.time, static_cast<std::uint32_t>(std::min<std::size_t>(kept, icrc_end - 1)), size};
}

void Anonymizer::copy_packets(const std::string& from, const std::string& to, std::uint16_t udp_port) {
  capture::Merge input({from});
  std::optional<store::PcapOutput> output;
  while (const std::optional<capture::FileBatch> batch = input.next()) {
    const wire::DecodeOptions options{.link = batch->link, .udp_port = udp_port};
    for (const wire::Frame& frame : batch->frames) {
      const wire::Packet packet = wire::decode(frame, options);
      if (packet.kind != wire::FrameKind::kPacket) continue;
      const wire::Link link = wire::Route{.encap = packet.encap}.link();
      if (!output) output.emplace(to, link);
      if (link != output->link()) throw Error(from + " mixes InfiniBand and Ethernet. Bundle each by itself");
      output->add(rebuild(frame, packet, wire::open_envelope(frame, batch->link, udp_port).end));
    }
  }
  if (!output) output.emplace(to, wire::Link::kEthernet);
  output->finish();
}

nlohmann::json Anonymizer::describe(const nlohmann::json& original) {
  if (original.is_string()) {
    const std::optional<wire::Address> address = wire::Address::parse(original.get<std::string>());
    return address ? nlohmann::json(map(*address).to_string()) : nlohmann::json();
  }
  nlohmann::json copy = original;
  if (original.is_primitive()) return copy;
  for (const auto& item : copy.items()) {
    if (item.key() == "process") {
      item.value() = nullptr;
    } else if (!is_fixed_word(item.key())) {
      item.value() = describe(item.value());
    }
  }
  return copy;
}

}  // namespace rocesniff::tool
