#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "rocesniff/report/compare/comparison.h"
#include "rocesniff/report/compare/sample.h"
#include "rocesniff/report/compare/stream.h"

namespace rocesniff::report::compare {

// What a first reading of both captures tells: which host is at which end, how the clocks relate as they drift, and
// which flow answers which.
class Alignment {
 public:
  // Fills in all of `comparison` but its directions. Throws Error if the captures have no packet in common.
  Alignment(const Options& options, Comparison& comparison);

  // Empty for traffic that does not run between the two ends.
  std::optional<Side> sender_of(const wire::Address& src, const wire::Address& dst) const;
  // When the sender's capture should have a packet that the receiver's has at this time, and the other way round.
  Nanos sent_at(Side sender, Nanos received) const { return received + shift(sender, other(sender), received); }
  Nanos received_at(Side sender, Nanos sent) const { return sent + shift(sender, sender, sent); }
  // The other direction of a flow's connection, or null.
  const FlowKey* reverse_of(const FlowKey& flow) const;

 private:
  using Hosts = std::pair<wire::Address, wire::Address>;  // Source and destination.
  using Times = std::array<Nanos, 2>;

  Sample survey(const Options& options, Side side, Capture& capture);
  void place_hosts(const std::vector<Anchor>& anchors, Comparison& comparison);
  std::optional<Side> stated_sender(const Hosts& hosts) const;
  bool stated_at(Side side, const wire::Address& host) const;
  void place(const Hosts& hosts, Side sender);
  // What to add to a time on `clock` to get the other clock's, for packets from `sender`.
  Nanos shift(Side sender, Side clock, Nanos time) const;

  std::array<std::vector<wire::Network>, 2> stated_;
  std::map<Hosts, std::int64_t> surplus_in_a_;  // How many more of their packets A has than B.
  std::map<Hosts, Side> senders_;
  std::array<std::set<wire::Address>, 2> hosts_;
  std::array<std::array<std::vector<Times>, 2>, 2> anchors_;  // By sender, and by the clock that they are sorted on.
  std::unordered_map<FlowKey, FlowKey, FlowKeyHash> reverse_;
};

}  // namespace rocesniff::report::compare
