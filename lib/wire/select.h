#pragma once

#include <bitset>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

// Adds addresses and networks, which have commas between them. Throws UsageError.
void add_networks(std::string_view text, std::vector<Network>& networks);

// Which packets a user asked for. A packet must meet every kind of condition that was given, and any one of each kind.
struct PacketSelector {
  std::vector<Network> hosts;  // At either end.
  // The destination QP, a datagram's source QP, or the QP that a CM message names. To follow a connection both ways,
  // add its other QP too.
  std::vector<std::uint32_t> qps;
  std::bitset<256> opcodes;
  Nanos from = std::numeric_limits<Nanos>::min();  // Both ends are included.
  Nanos to = std::numeric_limits<Nanos>::max();
  bool bad_icrc = false;

  // Each takes a list with commas, and throws UsageError.
  // "192.0.2.1", "192.0.2.0/24", "fe80::1", "lid:14".
  void add_hosts(std::string_view text);
  // "298", "0x12a".
  void add_qps(std::string_view text);
  // A number, a name, or whole words of names: "RC_SEND_ONLY", "write", "read_response", "ud", "ack", "cnp".
  void add_opcodes(std::string_view text);

  // False for frames that are not RDMA packets. The frame's time is system time.
  bool matches(const Frame& frame, const Packet& packet) const;
  // The parts of that, for callers that know more about hosts or QPs than one packet shows.
  bool matches_time(Nanos time) const { return time >= from && time <= to; }
  bool matches_kind(const Packet& packet) const;  // Opcode and ICRC.
  bool matches_host(const Address& address) const;
  bool matches_hosts(const Frame& frame, const Packet& packet) const;
  bool matches_qps(const Frame& frame, const Packet& packet) const;
};

}  // namespace rocesniff::wire
