#pragma once

#include <cstdint>
#include <span>

#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/local.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

struct DecodeOptions {
  Link link = Link::kEthernet;
  std::uint16_t udp_port = kRoceV2Port;  // Taken as RoCEv2 besides 4791.
  bool check_icrc = true;
  bool check_tx_icrc = true;  // A card may copy what it sends before the ICRC is final.
  LocalHost local;            // Assign a LocalIdentity.
};

// Neither call keeps state, allocates or reads beyond the captured bytes.
Packet decode(const Frame& frame, const DecodeOptions& options = {});
// `packets` is as long as `frames`. Prefetches, so it is the quicker way through cold buffers.
void decode(std::span<const Frame> frames, const DecodeOptions& options, std::span<Packet> packets);

// What was captured of a packet's payload, such as a MAD.
Bytes payload_bytes(const Frame& frame, const Packet& packet);
// What was captured of its BTH and the headers after it, for parse_headers().
Bytes transport_bytes(const Frame& frame, const Packet& packet);

}  // namespace rocesniff::wire
