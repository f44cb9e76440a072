#pragma once

#include <cstdint>
#include <vector>

#include "rocesniff/analysis/table/flow_table.h"

namespace rocesniff::analysis {

// Finds the flows that may be another's other half, in bounded time however many QPs two hosts have.
class Unpaired {
 public:
  static constexpr std::uint32_t kMostVisited = 64;

  explicit Unpaired(FlowTable& flows) : flows_(flows), by_port_(kBuckets, kNoSlot) {}

  void add(Slot slot);
  void add_requester(Slot slot);
  void remove(Slot slot);
  // On a way with too many to visit, remembers who asked for an answer to this PSN.
  void note_request(Slot slot, std::uint32_t psn);

  // Both visit the newest first, and return false if they had to stop short.
  template <typename Visit>
  bool visit_port(const Way* way, std::uint16_t port, Visit visit) const {
    return visit_list(by_port_[bucket(way, port)], &Detail::by_port, [&](Slot slot) {
      if (flows_.detail(slot).way == way && flows_.detail(slot).udp_port == port) visit(slot);
    });
  }
  template <typename Visit>
  bool visit_requesters(const Way* way, Visit visit) const {
    return way->unpaired <= kMostVisited && visit_list(way->first_unpaired, &Detail::by_path, visit);
  }
  // The one flow that was noted with this PSN; kNoSlot if none was, or several.
  Slot sole_requester(const Way* way, std::uint32_t psn) const;

 private:
  static constexpr std::size_t kBuckets = 1 << 16;
  static constexpr std::size_t kRequests = 1 << 18;
  struct Request {
    std::uint32_t check = 0;
    Slot slot = kNoSlot;
  };

  static std::uint64_t mix(const Way* way, std::uint32_t value) {
    return (std::uint64_t{way->serial} << 32 | value) * 0x9e3779b97f4a7c15;
  }
  static std::size_t bucket(const Way* way, std::uint16_t port) { return (mix(way, port) >> 40) % kBuckets; }
  template <typename Visit>
  bool visit_list(Slot slot, Links Detail::*links, Visit visit) const {
    for (std::uint32_t visited = 0; slot != kNoSlot && visited < kMostVisited; ++visited) {
      visit(slot);
      slot = (flows_.detail(slot).*links).next;
    }
    return slot == kNoSlot;
  }
  void link(Slot slot, Slot& head, Links Detail::*links);
  bool unlink(Slot slot, Slot& head, Links Detail::*links);

  FlowTable& flows_;
  std::vector<Slot> by_port_;
  std::vector<Request> requests_;  // Empty until a way is crowded.
};

}  // namespace rocesniff::analysis
