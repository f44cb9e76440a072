#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

inline constexpr std::uint16_t kRoceV2Port = 4791;

using Mac = std::array<std::uint8_t, 6>;

struct Network {
  Address base;
  int prefix_bits = 128;  // Of the 16 bytes, so 96 more than an IPv4 prefix.
};

// Who "this host" is, which gives each packet its direction. While all are empty, direction is unknown.
struct LocalIdentity {
  std::vector<Address> addresses;  // GIDs and LIDs.
  std::vector<Mac> macs;
  std::vector<Network> networks;
};

struct DecodeOptions {
  Link link = Link::kEthernet;
  std::uint16_t udp_port = kRoceV2Port;  // Taken as RoCEv2 besides 4791.
  bool check_icrc = true;
  LocalIdentity local;
};

// Neither call keeps state, allocates or reads beyond the captured bytes.
Packet decode(const Frame& frame, const DecodeOptions& options = {});
// `packets` is as long as `frames`. Prefetches, so it is the quicker way through cold buffers.
void decode(std::span<const Frame> frames, const DecodeOptions& options, std::span<Packet> packets);

}  // namespace rocesniff::wire
