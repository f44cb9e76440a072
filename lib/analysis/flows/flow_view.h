#pragma once

#include <cstdint>
#include <optional>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/flows/flow_table.h"

namespace rocesniff::analysis {

// A flow as its listeners see it: they can read it, and not change it.
class FlowView {
 public:
  FlowView(const FlowTable& table, Slot slot) : table_(&table), slot_(slot) {}

  Slot slot() const { return slot_; }
  const Flow& flow() const { return table_->flow(slot_); }
  const FlowColdState& cold() const { return table_->cold(slot_); }
  std::optional<FlowView> peer() const {
    return flow().paired() ? std::optional(FlowView(*table_, flow().peer)) : std::nullopt;
  }
  bool sees_answers() const { return flow().paired() && table_->flow(flow().peer).has_responded(); }
  bool misses_request(std::uint32_t psn) const { return table_->is_missing(cold().request_holes, psn); }
  bool misses_response(std::uint32_t psn) const { return table_->is_missing(cold().response_holes, psn); }
  // Bytes a second over the last second or two, of which a younger flow is taken to have idled the rest.
  double recent_rate(Nanos now) const;

  // The traffic that this flow answers: its peer. With none, the flow stands in for it, and the next four turn round.
  FlowView answered() const;
  bool stands_in() const { return stands_in_; }
  Endpoint source() const { return stands_in_ ? receiver() : sender(); }
  Endpoint destination() const { return stands_in_ ? sender() : receiver(); }
  wire::Direction direction() const { return stands_in_ ? opposite(cold().direction) : cold().direction; }
  const HostPair& hosts() const { return stands_in_ ? *cold().hosts->reverse : *cold().hosts; }

  ConnectionRef connection() const;
  // Whether its sender is the connection's end `a`.
  bool leads() const;

  // Visits the newest flows from one host to another.
  static constexpr std::size_t kMostVisited = 64;
  template <typename Visit>
  void visit_flows(const HostPair& between, Visit visit) const {
    table_->visit_list(between.newest_flow, &FlowColdState::in_hosts, kMostVisited,
                       [&](Slot slot) { visit(FlowView(*table_, slot)); });
  }

 private:
  Endpoint sender() const;
  Endpoint receiver() const;

  const FlowTable* table_;
  Slot slot_;
  bool stands_in_ = false;
};

// A listener's own state for each flow, or for each pair of hosts. It starts afresh when their place is reused.
template <typename T>
class SideTable {
 public:
  explicit SideTable(const FlowTable& flows) : entries_(2 * flows.capacity()) {}

  T* find(const FlowView& flow) { return find(flow.slot(), flow.cold().id); }
  T* find(const HostPair& hosts) { return find(hosts.index, hosts.id); }
  T& operator[](const FlowView& flow) { return get(flow.slot(), flow.cold().id); }
  T& operator[](const HostPair& hosts) { return get(hosts.index, hosts.id); }

 private:
  struct Entry {
    std::uint64_t owner;
    T value;
  };

  T* find(std::uint32_t at, std::uint64_t owner) {
    return at < end_ && owner != 0 && entries_[at].owner == owner ? &entries_[at].value : nullptr;
  }
  T& get(std::uint32_t at, std::uint64_t owner) {
    if (entries_[at].owner != owner) entries_[at] = {owner, {}};
    end_ = std::max(end_, at + 1);
    return entries_[at].value;
  }

  MappedArray<Entry> entries_;
  std::uint32_t end_ = 0;
};

}  // namespace rocesniff::analysis
