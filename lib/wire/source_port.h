#pragma once

#include <cstdint>

namespace rocesniff::wire {

// Linux's UDP source port for a connection that has no flow label, the same both ways (rdma_calc_flow_label in
// ib_verbs.h).
constexpr std::uint16_t udp_port_for(std::uint32_t one_qp, std::uint32_t other_qp) {
  std::uint64_t label = std::uint64_t{one_qp} * other_qp;
  label ^= label >> 20;
  label ^= label >> 40;
  label &= 0xfffff;
  return static_cast<std::uint16_t>(0xc000 | ((label & 0x3fff) ^ label >> 14));
}

}  // namespace rocesniff::wire
