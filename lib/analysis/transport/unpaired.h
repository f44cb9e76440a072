#pragma once

#include <cstddef>
#include <cstdint>

#include "rocesniff/analysis/flows/flow_table.h"

namespace rocesniff::analysis {

// Finds the flows that may be another's other half, in bounded time however many QPs two hosts have.
class UnpairedFlows {
 public:
  static constexpr std::uint32_t kMostVisited = 64;

  explicit UnpairedFlows(FlowTable& flows);

  void add(Slot slot);
  void add_requester(Slot slot);
  void remove(Slot slot);
  // Between hosts with too many to visit, remembers who asked for an answer to this PSN.
  void note_request(Slot slot, std::uint32_t psn);

  // Both visit the newest first, and return false if they had to stop short.
  template <typename Visit>
  bool visit_port(const HostPair& hosts, std::uint16_t port, Visit visit) const {
    return flows_.visit_list(by_port_[bucket(hosts, port)], &FlowColdState::unpaired_by_port, kMostVisited,
                             [&](Slot slot) {
                               if (flows_.cold(slot).hosts->id == hosts.id && flows_.cold(slot).udp_port == port)
                                 visit(slot);
                             });
  }
  template <typename Visit>
  bool visit_requesters(const HostPair& hosts, Visit visit) const {
    return hosts.unpaired <= kMostVisited &&
           flows_.visit_list(hosts.newest_unpaired, &FlowColdState::unpaired_in_hosts, kMostVisited, visit);
  }
  // The one flow that was noted with this PSN; kNoSlot if none was, or several.
  Slot sole_requester(const HostPair& hosts, std::uint32_t psn) const;

 private:
  static constexpr std::size_t kMostBuckets = 1 << 16;
  static constexpr std::size_t kRequests = 1 << 18;

  struct Request {
    std::uint32_t check;
    Slot slot;
  };

  static std::uint64_t mix(const HostPair& hosts, std::uint32_t value) {
    return (hosts.id << 32 | value) * 0x9e3779b97f4a7c15;
  }
  std::size_t bucket(const HostPair& hosts, std::uint16_t port) const {
    return mix(hosts, port) >> 40 & (by_port_.size() - 1);
  }

  FlowTable& flows_;
  MappedArray<Slot> by_port_;  // Its size is a power of two.
  MappedArray<Request> requests_{kRequests};
};

}  // namespace rocesniff::analysis
