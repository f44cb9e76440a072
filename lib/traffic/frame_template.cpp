#include "rocesniff/traffic/frame_template.h"

#include "rocesniff/wire/icrc.h"

namespace rocesniff::traffic {

FrameTemplate::WordEffect::WordEffect(std::vector<std::uint8_t> frame, std::uint32_t ip_offset,
                                      std::uint32_t bth_offset, int from_bth) {
  const std::uint32_t offset = bth_offset + from_bth;
  const wire::Bytes covered(frame.data() + ip_offset, frame.size() - ip_offset - wire::kIcrcSize);
  const auto icrc = [&] { return wire::compute_icrc(wire::Encap::kRoceV2, covered, bth_offset - ip_offset); };
  const std::uint32_t unchanged = icrc();
  for (std::size_t byte = 0; byte < by_byte_.size(); ++byte) {
    for (std::uint32_t bit = 1; bit < 256; bit <<= 1) {
      frame[offset + byte] ^= static_cast<std::uint8_t>(bit);
      const std::uint32_t effect = icrc() ^ unchanged;
      frame[offset + byte] ^= static_cast<std::uint8_t>(bit);
      for (std::uint32_t lower = 0; lower < bit; ++lower) by_byte_[byte][bit | lower] = by_byte_[byte][lower] ^ effect;
    }
  }
}

FrameTemplate::FrameTemplate(const std::vector<wire::PacketSpec>& variants)
    : frame_(wire::build(variants.front())),
      length_(static_cast<std::uint32_t>(frame_.size())),
      ip_offset_(wire::kEthernetSize + (variants.front().route.vlan_tci ? 4 : 0)),
      bth_offset_(ip_offset_ + (frame_[ip_offset_] >> 4 == 4 ? wire::kIpv4Size : wire::kIpv6Size) + wire::kUdpSize),
      least_room_(
          std::min<std::uint32_t>(length_, std::max<std::uint32_t>(kHeadSize, bth_offset_ + wire::kBthSize + 4))),
      port_(frame_, ip_offset_, bth_offset_, -static_cast<int>(wire::kUdpSize)),
      qp_(frame_, ip_offset_, bth_offset_, kQpOffset),
      psn_(frame_, ip_offset_, bth_offset_, kPsnOffset),
      msn_(frame_, ip_offset_, bth_offset_, wire::kBthSize) {
  for (const wire::PacketSpec& spec : variants) {
    const std::vector<std::uint8_t> frame = wire::build(spec);
    Variant variant{{}, wire::load_native<std::uint32_t>(&frame[length_ - wire::kIcrcSize])};
    std::copy_n(frame.begin(), std::min(length_, kHeadSize), variant.head.begin());
    variants_.push_back(variant);
  }
}

void FrameTemplate::stamp_short(std::size_t variant, Fields fields, Slot& slot) const {
  std::array<std::uint8_t, 2 * kHeadSize> head{};
  Slot roomy{head.data(), 2 * kHeadSize, 0, 0};
  stamp(variant, fields, roomy);
  std::copy_n(head.begin(), slot.room, slot.data);
}

}  // namespace rocesniff::traffic
