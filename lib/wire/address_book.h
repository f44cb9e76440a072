#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/wire/address.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/mad.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::wire {

enum class LearnedFrom : std::uint8_t { kRdmaCm, kSdp, kAts };
// "rdma_cm", "sdp", "ats".
std::string_view learned_from_name(LearnedFrom source);

struct KnownAddress {
  Address ip;
  LearnedFrom source = LearnedFrom::kRdmaCm;
  Nanos time = 0;            // Of the packet that first told of it.
  std::uint16_t port = 0;    // The latest that it was asked to serve on, or else connected from; 0 if none.
  bool listening = false;    // Which of the two that is.
  std::string_view service;  // Of that connection; may be empty.
};

// The IP addresses behind LIDs and GIDs, as management datagrams give them away. It belongs to one thread; hand
// others a copy. Only a datagram that brings something new allocates.
class AddressBook {
 public:
  static constexpr std::size_t kMaxNodes = 131'072;  // A full subnet's LIDs, and a GID for each.
  static constexpr std::size_t kMaxAddressesPerNode = 16;

  void learn(const Frame& frame, const Packet& packet) {
    if (packet.kind == FrameKind::kPacket && packet.has(Packet::kMad)) learn_from_mad(frame, packet);
  }

  // The first learned comes first. A LID also has the addresses of its port's GID.
  std::vector<KnownAddress> addresses(const Address& node) const;
  // The first of those, or null. It lasts until the next learn().
  const Address* first_ip(const Address& node) const;
  // "lid:14 (192.0.2.1)", or the bare address if nothing is known.
  std::string describe(const Address& node) const;
  // Those with a known address, in order.
  std::vector<Address> nodes() const;

  bool empty() const { return nodes_.empty(); }
  // Rises whenever addresses() would give a new address, so that a copy is made only then.
  std::uint64_t version() const { return version_; }
  // What the limits kept out.
  std::uint64_t left_out() const { return left_out_; }

 private:
  struct Node {
    std::vector<KnownAddress> addresses;
    Address gid;  // Of a LID, if known.
  };

  void learn_from_mad(const Frame& frame, const Packet& packet);
  void learn_from_cm(Bytes mad, const Packet& packet, Nanos time);
  void learn_from_sa(const MadHeader& header, Bytes mad, const Packet& packet, Nanos time);
  void add(const Address& node, const KnownAddress& known);
  void link(std::uint16_t lid, const Address& gid);
  Node* find_or_add(const Address& node);
  const Node* find(const Address& node) const;

  std::map<Address, Node> nodes_;
  std::uint64_t version_ = 0;
  std::uint64_t left_out_ = 0;
};

}  // namespace rocesniff::wire
