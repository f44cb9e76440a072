#pragma once

#include <array>
#include <cstdint>

#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/layout.h"

namespace rocesniff::analysis {

// Checks a RoCEv2 ACK's ICRC against an earlier ACK's. A CRC is linear: if the share of the bytes that vary is taken
// out of it, what remains is the same for all ACKs of a flow.
class AckIcrc {
 public:
  AckIcrc();

  // `bth` is followed by an AETH and the ICRC.
  std::uint32_t remainder(const std::uint8_t* bth, std::uint16_t ip_id) const {
    const std::uint8_t* varying = bth + wire::kBthSize - kPsnSize;
    std::uint32_t crc = wire::load_native<std::uint32_t>(varying + kVarying);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kVarying; ++i) crc ^= psn_and_aeth_[i][varying[i]];
    return crc ^ ip_id_[0][ip_id >> 8] ^ ip_id_[1][ip_id & 0xff];
  }

 private:
  static constexpr std::size_t kPsnSize = 4;
  static constexpr std::size_t kVarying = 8;
  using Shares = std::array<std::uint32_t, 256>;  // Of each value of one byte.

  static Shares shares_of_byte(std::size_t bytes_after);

  std::array<Shares, kVarying> psn_and_aeth_;
  std::array<Shares, 2> ip_id_;
};

}  // namespace rocesniff::analysis
