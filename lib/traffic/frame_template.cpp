#include "rocesniff/traffic/frame_template.h"

#include "rocesniff/wire/icrc.h"

namespace rocesniff::traffic {

FrameTemplate::WordEffect::WordEffect(std::vector<std::uint8_t> frame, std::uint32_t offset) {
  const wire::Bytes covered(frame.data() + wire::kEthernetSize, frame.size() - wire::kEthernetSize - wire::kIcrcSize);
  const auto icrc = [covered] {
    return wire::compute_icrc(wire::Encap::kRoceV2, covered, kBthOffset - wire::kEthernetSize);
  };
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
      port_(frame_, kUdpOffset),
      qp_(frame_, kQpOffset),
      psn_(frame_, kPsnOffset),
      msn_(frame_, kAethOffset) {
  for (const wire::PacketSpec& spec : variants) {
    const std::vector<std::uint8_t> frame = wire::build(spec);
    Variant variant{{}, wire::load_native<std::uint32_t>(&frame[length_ - wire::kIcrcSize])};
    std::copy_n(frame.begin(), std::min(length_, kHeadSize), variant.head.begin());
    variants_.push_back(variant);
  }
}

void FrameTemplate::stamp_short(std::size_t variant, Fields fields, Slot& slot) const {
  std::array<std::uint8_t, kHeadSize> head{};
  Slot roomy{head.data(), kHeadSize, 0, 0};
  stamp(variant, fields, roomy);
  std::copy_n(head.begin(), slot.room, slot.data);
}

}  // namespace rocesniff::traffic
