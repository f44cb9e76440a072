#include "rocesniff/wire/local.h"

#include <algorithm>
#include <utility>

namespace rocesniff::wire {

LocalHost::LocalHost(LocalIdentity identity) : identity_(std::move(identity)) {
  if (identity_ == LocalIdentity{}) return;
  constexpr std::size_t kSlotsPerAddress = 16;
  slots_.resize(std::bit_ceil(kSlotsPerAddress * (identity_.addresses.size() + 1)));
  mask_ = slots_.size() - 1;
  for (const Address& address : identity_.addresses) slots_[slot_of(address)] = address;
}

Direction LocalHost::direction_by_network_or_mac(const Address& src, const Address& dst,
                                                 const std::uint8_t* ethernet) const {
  const auto in_networks = [this](const Address& address) {
    return std::any_of(identity_.networks.begin(), identity_.networks.end(),
                       [&](const Network& network) { return network.contains(address); });
  };
  const bool from_inside = in_networks(src);
  if (from_inside != in_networks(dst)) return from_inside ? Direction::kTx : Direction::kRx;

  if (ethernet == nullptr) return Direction::kUnknown;
  const auto is_own = [this](const std::uint8_t* mac) {
    return std::any_of(identity_.macs.begin(), identity_.macs.end(),
                       [&](const Mac& own) { return std::memcmp(own.data(), mac, own.size()) == 0; });
  };
  if (is_own(ethernet + sizeof(Mac))) return Direction::kTx;
  return is_own(ethernet) ? Direction::kRx : Direction::kUnknown;
}

}  // namespace rocesniff::wire
