#pragma once

#include <cstdint>

#include "rocesniff/traffic/site.h"
#include "rocesniff/traffic/stream.h"

namespace rocesniff::traffic {

inline constexpr std::uint32_t kMostLoadQps = 1 << 20;
inline constexpr std::uint32_t kLargestPayload = 4096;

struct LoadOptions {
  std::uint32_t payload = 1024;
  std::uint32_t qps = 64;
  std::uint32_t interleave = 64;  // Connections that send at once, packet by packet.
  std::uint64_t churn = 0;        // If not 0, a connection is replaced after so many packets, rounded up to eight.
  double ce_share = 0;            // Of received data packets.
  double cnp_share = 0;           // CNPs for each data packet.
  bool reads = false;             // READs of eight packets, each requested as the one before ends, instead of WRITEs.
  bool ipv6 = false;
  std::uint16_t vlan = 0;  // 0 for none.
};

// Endless healthy RC WRITEs over RoCEv2, with an ACK after every eighth. Even connections send and odd ones receive.
// It costs little more than copying the bytes, and skipping costs nothing. The frames have no times: pace them.
StreamPtr make_load(const LoadOptions& options, const Site& site);

}  // namespace rocesniff::traffic
