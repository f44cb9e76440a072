#pragma once

#include <cstdint>
#include <map>
#include <unordered_set>
#include <vector>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/tracker.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::store {

// Says whether a packet belongs to one of some connections, in either direction.
class ConnectionSet {
 public:
  // A QP number may serve another connection outside these times. With neither QP known, all that the two hosts
  // exchange belongs to it.
  void add(const analysis::Endpoint& a, const analysis::Endpoint& b, Nanos from, Nanos to);
  // All that this host sends and receives.
  void add_host(const wire::Address& host) { hosts_.push_back(host); }
  void clear();

  bool carries(Nanos time, const wire::Packet& packet) const;
  // A CM message about one of them. Ask in order of time: later messages name only the IDs that earlier ones gave.
  bool sets_up(const wire::Frame& frame, const wire::Packet& packet);

 private:
  struct Flow {
    wire::Address src;
    wire::Address dst;
    Nanos from = 0;
    Nanos to = 0;
  };

  std::multimap<std::uint32_t, Flow> flows_;  // By destination QP.
  std::vector<std::pair<wire::Address, wire::Address>> host_pairs_;
  std::vector<wire::Address> hosts_;
  std::optional<analysis::Tracker> cm_tracker_;  // Sees only CM messages, to say which belong together.
  std::unordered_set<std::uint32_t> handshakes_;
};

}  // namespace rocesniff::store
