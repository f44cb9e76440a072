#pragma once

#include <cstdint>
#include <vector>

#include "rocesniff/wire/address.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

// Who "this host" is, which gives each packet its direction. While all are empty, direction is unknown.
struct LocalIdentity {
  std::vector<Address> addresses;  // GIDs and LIDs.
  std::vector<Mac> macs;
  std::vector<Network> networks;

  bool operator==(const LocalIdentity&) const = default;
};

// A LocalIdentity, indexed so that a host with hundreds of GIDs costs no more than a host with one.
class LocalHost {
 public:
  LocalHost() = default;
  LocalHost(LocalIdentity identity);  // Implicit, so that an identity can be assigned to DecodeOptions.

  const LocalIdentity& identity() const { return identity_; }

  // By address, then by network, then by MAC. `ethernet` is the packet's Ethernet header, or null.
  Direction direction(const Address& src, const Address& dst, const std::uint8_t* ethernet) const {
    if (slots_.empty()) return Direction::kUnknown;
    if (owns(src)) return Direction::kTx;
    if (owns(dst)) return Direction::kRx;
    return direction_by_network_or_mac(src, dst, ethernet);
  }

 private:
  bool owns(const Address& address) const { return !slots_[slot_of(address)].is_unspecified(); }
  // Where the address is, or else a free slot.
  std::size_t slot_of(const Address& address) const {
    std::size_t slot = address.hash() & mask_;
    while (slots_[slot] != address && !slots_[slot].is_unspecified()) slot = (slot + 1) & mask_;
    return slot;
  }
  Direction direction_by_network_or_mac(const Address& src, const Address& dst, const std::uint8_t* ethernet) const;

  LocalIdentity identity_;
  std::vector<Address> slots_;  // Open addressing, mostly free; empty if the identity is.
  std::size_t mask_ = 0;
};

}  // namespace rocesniff::wire
