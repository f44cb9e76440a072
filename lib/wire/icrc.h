#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

// `covered` runs from the IP header, the GRH (RoCEv1) or the LRH up to the ICRC, and holds a whole BTH at
// `bth_offset`. The result goes on the wire least significant byte first.
std::uint32_t compute_icrc(Encap encap, Bytes covered, std::size_t bth_offset);

// InfiniBand's link CRC, over all from the LRH to the ICRC inclusive. Also least significant byte first.
std::uint16_t compute_vcrc(Bytes covered);
// Empty unless this is an InfiniBand packet that was captured with its VCRC.
std::optional<bool> check_vcrc(const Frame& frame, const Packet& packet);

}  // namespace rocesniff::wire
