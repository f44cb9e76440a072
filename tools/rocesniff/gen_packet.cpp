#include "gen_packet.h"

#include <fmt/core.h>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/traffic/site.h"
#include "rocesniff/wire/psn.h"

namespace rocesniff::tool {
namespace {

constexpr std::uint64_t kLargestBuiltPayload = 65'000;

// For options whose parser gives nothing for bad text.
template <typename T>
cli::Command::Parser parsed_into(T& value, std::optional<T> (*parse)(std::string_view), const char* example) {
  return [&value, parse, example](const std::string& text) {
    const std::optional<T> parsed = parse(text);
    if (!parsed) throw UsageError(fmt::format("'{}' will not do; write it like {}", text, example));
    value = *parsed;
  };
}

std::optional<wire::Encap> encap_named(std::string_view name) {
  for (const wire::Encap encap : {wire::Encap::kRoceV2, wire::Encap::kRoceV1, wire::Encap::kInfiniBand}) {
    if (wire::encap_name(encap) == name) return encap;
  }
  return std::nullopt;
}

std::optional<std::vector<std::uint8_t>> bytes_from_hex(std::string_view text) {
  std::vector<std::uint8_t> bytes;
  for (; text.size() >= 2; text.remove_prefix(2)) {
    const auto byte = to_unsigned("0x" + std::string(text.substr(0, 2)));
    if (!byte) return std::nullopt;
    bytes.push_back(static_cast<std::uint8_t>(*byte));
  }
  return text.empty() ? std::optional(bytes) : std::nullopt;
}

void add_bth_options(cli::Command command, wire::PacketSpec& spec) {
  wire::Bth& bth = spec.headers.bth;
  command
      .option("--opcode", "OPCODE", parsed_into(bth.opcode, wire::parse_opcode, "RC_SEND_ONLY or 0x04"),
              "A name or a number")
      .shown_default("RC_SEND_ONLY");
  command.count("--psn", bth.psn, "Of the first packet", 0, wire::kPsnMask);
  command.flag("--ack-request", bth.ack_request, "Set AckReq");
  command.flag("--solicited", bth.solicited, "Set SE");
  command.flag("--migrated", bth.migrated, "Set MigReq");
  command.flag("--fecn", bth.fecn, "Set FECN");
  command.flag("--becn", bth.becn, "Set BECN");
  command.count("--bth-version", bth.version, "The transport header version", 0, 15);
  command.count("--reserved6", bth.reserved6, "The six bits after BECN", 0, 63);
  command.count("--reserved7", bth.reserved7, "The seven bits after AckReq", 0, 127);
  const auto force_pad = [&spec](const std::string& text) {
    spec.headers.bth.pad_count = static_cast<std::uint8_t>(parse_count(text, 0, 3));
    spec.keep_pad_count = true;
  };
  command.option("--pad", "N", force_pad, "Pad bytes, instead of those that the payload needs");
}

void add_extension_options(cli::Command command, PacketOptions& options) {
  wire::TransportHeaders& headers = options.spec.headers;
  const auto set_dma_length = [&options](const std::string& text) {
    options.spec.headers.reth.length = static_cast<std::uint32_t>(parse_count(text, 0, UINT32_MAX));
    options.dma_length_given = true;
  };
  command.count("--address", headers.reth.address, "RETH and AtomicETH: the virtual address");
  command.count("--rkey", headers.reth.rkey, "RETH, AtomicETH and IETH: the remote key");
  command.option("--dma-length", "N", set_dma_length, "RETH: the message's length; by default the payload's");
  command.count("--syndrome", headers.aeth.syndrome, "AETH: 0x1f is an ACK, 0x60 a sequence NAK");
  command.count("--msn", headers.aeth.msn, "AETH: messages completed", 0, wire::kPsnMask);
  command.count("--qkey", headers.deth.qkey, "DETH: the queue key");
  command.count("--source-qp", headers.deth.source_qp, "DETH: the sender's QP", 0, wire::kMaxQp);
  command.count("--immediate", headers.immediate, "Immediate data");
  command.count("--swap-or-add", headers.atomic.swap_or_add, "AtomicETH: the new value, or the amount");
  command.count("--compare", headers.atomic.compare, "AtomicETH: the expected value");
  command.count("--original", headers.atomic_original, "AtomicAckETH: the old value");
  command.count("--ee-context", headers.ee_context, "RDETH: the end-to-end context", 0, wire::kMaxQp);
  command.count("--xrc-srq", headers.xrc_srq, "XRCETH: the shared receive queue", 0, wire::kMaxQp);
}

}  // namespace

void add_route_options(cli::Command command, PacketOptions& options) {
  wire::Route& route = options.spec.route = traffic::Site().route(1, 2, 0);
  options.spec.headers.bth.dest_qp = 0x11;
  const auto tag = [&route](const std::string& text) {
    route.vlan_tci = static_cast<std::uint16_t>(parse_count(text, 0, 0xffff));
  };
  const char* address = "10.0.0.1, fe80::1 or lid:14";
  command
      .option("--encap", "rocev2|rocev1|ib", parsed_into(route.encap, encap_named, "rocev2, rocev1 or ib"),
              "The framing")
      .shown_default("rocev2");
  command.option("--src", "ADDRESS", parsed_into(route.src, wire::Address::parse, address), "The sender")
      .shown_default("10.0.0.1");
  command.option("--dst", "ADDRESS", parsed_into(route.dst, wire::Address::parse, address), "The receiver")
      .shown_default("10.0.0.2");
  command.option("--src-mac", "MAC", parsed_into(route.src_mac, wire::parse_mac, "02:00:00:00:00:01"), "The sender's");
  command.option("--dst-mac", "MAC", parsed_into(route.dst_mac, wire::parse_mac, "02:00:00:00:00:02"),
                 "The receiver's");
  command.option("--vlan", "TCI", tag, "Add a VLAN tag: the ID, plus 8192 times the priority");
  command.count("--traffic-class", route.traffic_class, "Four times the DSCP, plus the ECN bits");
  command.count("--hop-limit", route.hop_limit, "Or the TTL");
  command.count("--ip-id", route.ip_id, "IPv4's identification");
  command.count("--flow-label", route.flow_label, "Of IPv6 or the GRH", 0, 0xfffff);
  command.count("--udp-source-port", route.udp_source_port, "RoCEv2's entropy");
  command.count("--udp-dest-port", route.udp_dest_port, "Instead of 4791");
  command.count("--qp", options.spec.headers.bth.dest_qp, "The destination QP", 0, wire::kMaxQp).shown_default("0x11");
  command.count("--pkey", options.spec.headers.bth.pkey, "The partition key");
  command.flag("--bad-icrc", options.bad_icrc, "Give it a wrong ICRC");
}

void add_transport_options(cli::Command command, PacketOptions& options) {
  options.spec.headers.bth.opcode = wire::op::kSendOnly;
  add_bth_options(command, options.spec);
  add_extension_options(command, options);
  const auto fill = [&options](const std::string& text) {
    const wire::Bytes bytes = traffic::filler_payload(parse_count(text, 0, kLargestBuiltPayload));
    options.payload.assign(bytes.begin(), bytes.end());
  };
  command.option("--payload", "N", fill, "So many bytes of made-up payload");
  command.option("--data", "HEX", parsed_into(options.payload, bytes_from_hex, "68656c6c6f"), "The payload itself");
}

std::vector<std::uint8_t> PacketOptions::build(std::uint64_t number) const {
  wire::PacketSpec packet = spec;
  const wire::Route& route = packet.route;
  const bool infiniband = route.encap == wire::Encap::kInfiniBand;
  if (route.src.is_lid() != route.dst.is_lid() || route.src.is_ipv4() != route.dst.is_ipv4())
    throw UsageError("--src and --dst must be of one kind: both IPv4, both IPv6 or both LIDs");
  if (route.src.is_lid() && !infiniband) throw UsageError("LIDs need --encap ib");

  wire::TransportHeaders& headers = packet.headers;
  if (wire::opcode_info(headers.bth.opcode).operation != wire::Operation::kCnp)
    headers.bth.psn = wire::psn_add(headers.bth.psn, static_cast<std::int64_t>(number & wire::kPsnMask));
  if (!dma_length_given) headers.reth.length = static_cast<std::uint32_t>(payload.size());
  headers.atomic.address = headers.reth.address;
  headers.atomic.rkey = headers.invalidate_rkey = headers.reth.rkey;
  packet.payload = payload;
  std::vector<std::uint8_t> frame = wire::build(packet);
  if (bad_icrc) frame[frame.size() - 1 - (infiniband ? wire::kVcrcSize : 0)] ^= 1;
  return frame;
}

}  // namespace rocesniff::tool
