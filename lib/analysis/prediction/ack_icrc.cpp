#include "rocesniff/analysis/prediction/ack_icrc.h"

#include <isa-l/crc.h>

namespace rocesniff::analysis {
namespace {

constexpr std::size_t kAfterIpId = wire::kIpv4Size - 6 + wire::kUdpSize + wire::kBthSize + 4;

}  // namespace

AckIcrc::AckIcrc() : ip_id_{shares_of_byte(kAfterIpId + 1), shares_of_byte(kAfterIpId)} {
  for (std::size_t i = 0; i < kVarying; ++i) psn_and_aeth_[i] = shares_of_byte(kVarying - 1 - i);
}

AckIcrc::Shares AckIcrc::shares_of_byte(std::size_t bytes_after) {
  std::array<std::uint8_t, kAfterIpId + 2> bytes{};
  const auto crc = [&] { return crc32_gzip_refl(0, bytes.data(), 1 + bytes_after); };
  const std::uint32_t of_zeros = crc();
  Shares shares;
  for (std::size_t value = 0; value < shares.size(); ++value) {
    bytes[0] = static_cast<std::uint8_t>(value);
    shares[value] = crc() ^ of_zeros;
  }
  return shares;
}

}  // namespace rocesniff::analysis
