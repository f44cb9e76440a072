#include "rocesniff/store/journal/cut.h"

#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/icrc.h"
#include "rocesniff/wire/mad_privacy.h"

namespace rocesniff::store {

Bytes Cut::without_private_data(const wire::Frame& frame, const wire::Packet& packet, Scratch& scratch) {
  const std::size_t offset = packet.payload_offset;
  const Bytes headers = frame.bytes().first(std::min<std::size_t>({frame.captured, offset, kMostKept}));
  if (packet.payload_length != wire::kMadSize || offset + wire::kMadSize + kLongestTrailer > scratch.size())
    return headers;
  const Bytes mad = wire::payload_bytes(frame, packet);
  wire::MadBytes decoded;
  if (!wire::copy_decoded_parts(mad, decoded)) return headers;
  const std::size_t end = offset + mad.size();
  if (std::equal(mad.begin(), mad.end(), decoded.begin()))
    return frame.bytes().first(frame.captured <= end + kLongestTrailer ? frame.captured : end);

  std::copy_n(decoded.begin(), mad.size(), std::copy(headers.begin(), headers.end(), scratch.begin()));
  if (packet.encap == wire::Encap::kRoceV2) wire::store16(&scratch[packet.bth_offset - 2], 0);  // No UDP checksum.
  if (packet.icrc == wire::Icrc::kUnchecked) return Bytes(scratch).first(end);
  // Wireshark decodes no MAD without its CRCs. The old ones would fail, and would help to guess what was there.
  const Bytes covered(&scratch[packet.network_offset], &scratch[end]);
  const std::uint32_t icrc = wire::compute_icrc(packet.encap, covered, packet.bth_offset - packet.network_offset);
  wire::store_native(&scratch[end], packet.icrc == wire::Icrc::kGood ? icrc : ~icrc);
  std::size_t size = end + wire::kIcrcSize;
  if (packet.encap == wire::Encap::kInfiniBand && frame.captured >= size + wire::kVcrcSize) {
    wire::store_native(&scratch[size], wire::compute_vcrc({covered.data(), &scratch[size]}));
    size += wire::kVcrcSize;
  }
  return Bytes(scratch).first(size);
}

}  // namespace rocesniff::store
