#include "rocesniff/wire/select.h"

#include <fmt/core.h>

#include <algorithm>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::wire {
namespace {

std::bitset<256> opcodes_named(std::string_view word) {
  std::bitset<256> found;
  std::string wanted = lowercase(word);
  if (const auto opcode = parse_opcode(word); opcode && wanted != "cnp") return found.set(*opcode);
  std::replace(wanted.begin(), wanted.end(), '-', '_');
  wanted = fmt::format("_{}_", wanted == "ack" ? "acknowledge" : wanted);
  for (std::size_t i = 0; i < found.size(); ++i) {
    const auto opcode = static_cast<std::uint8_t>(i);
    found[i] = fmt::format("_{}_", lowercase(opcode_name(opcode))).find(wanted) != std::string::npos ||
               (wanted == "_atomic_" && opcode_info(opcode).is_atomic());
  }
  return found;
}

}  // namespace

void add_networks(std::string_view text, std::vector<Network>& networks) {
  for (const std::string_view word : split(text, ',')) {
    const auto network = Network::parse(trim(word));
    if (!network) {
      throw UsageError(
          fmt::format("'{}' is not a host or a network: give one such as 192.0.2.1, 192.0.2.0/24, fe80::1 or lid:14",
                      printable(word)));
    }
    networks.push_back(*network);
  }
}

void PacketSelector::add_hosts(std::string_view text) { add_networks(text, hosts); }

void PacketSelector::add_qps(std::string_view text) {
  for (const std::string_view word : split(text, ',')) qps.push_back(parse_qp(trim(word)));
}

void PacketSelector::add_opcodes(std::string_view text) {
  for (const std::string_view word : split(text, ',')) {
    const auto named = opcodes_named(trim(word));
    if (named.none()) {
      throw UsageError(
          fmt::format("'{}' is not an opcode: give a number, a name such as RC_SEND_ONLY, or part of one "
                      "such as write, read_response, ack or cnp",
                      printable(word)));
    }
    opcodes |= named;
  }
}

bool PacketSelector::matches(const Frame& frame, const Packet& packet) const {
  return matches_kind(packet) && matches_time(frame.time) && matches_hosts(frame, packet) && matches_qps(frame, packet);
}

bool PacketSelector::matches_kind(const Packet& packet) const {
  return packet.kind == FrameKind::kPacket && (opcodes[packet.opcode] || opcodes.none()) &&
         (!bad_icrc || packet.icrc == Icrc::kBad);
}

bool PacketSelector::matches_host(const Address& address) const {
  return std::any_of(hosts.begin(), hosts.end(), [&](const Network& network) { return network.contains(address); });
}

bool PacketSelector::matches_hosts(const Frame& frame, const Packet& packet) const {
  if (hosts.empty() || matches_host(packet.src) || matches_host(packet.dst)) return true;
  // Beside a GRH, the LIDs name the two ends too.
  const std::uint8_t* lrh = frame.data + packet.network_offset;
  return packet.encap == Encap::kInfiniBand &&
         (matches_host(Address::from_lid(load16(lrh + 6))) || matches_host(Address::from_lid(load16(lrh + 2))));
}

bool PacketSelector::matches_qps(const Frame& frame, const Packet& packet) const {
  const auto wanted = [this](std::uint32_t qp) { return std::find(qps.begin(), qps.end(), qp) != qps.end(); };
  if (qps.empty() || wanted(packet.dest_qp)) return true;
  if (!opcode_info(packet.opcode).has(header::kDeth)) return false;
  const auto headers = parse_headers(transport_bytes(frame, packet));
  if (headers && headers->has(header::kDeth) && wanted(headers->deth.source_qp)) return true;
  const auto message = packet.has(Packet::kMad) ? parse_cm(payload_bytes(frame, packet)) : std::nullopt;
  return message && message->qp != 0 && wanted(message->qp);
}

}  // namespace rocesniff::wire
