#pragma once

#include <cstddef>
#include <cstdint>

#include "rocesniff/analysis/flows/flow.h"
#include "rocesniff/analysis/flows/pool.h"

namespace rocesniff::analysis {

// Holds the flows, and the pools of all that they may need. Flows never move and the index never grows, so there is no
// pause to rehash. A general hash map can neither promise that nor be prefetched in stages.
class FlowTable {
 public:
  explicit FlowTable(std::size_t capacity);

  Flow& flow(Slot slot) { return flows_[slot]; }
  const Flow& flow(Slot slot) const { return flows_[slot]; }
  FlowColdState& cold(Slot slot) { return cold_[slot]; }
  const FlowColdState& cold(Slot slot) const { return cold_[slot]; }
  std::size_t capacity() const { return flows_.size(); }
  std::size_t size() const { return size_; }
  // No slot from here on has been used.
  Slot end() const { return end_; }

  void prefetch_index(std::uint32_t hash) const { __builtin_prefetch(&index_[hash & mask_]); }
  // Almost surely the flow with this hash, without touching it.
  Slot guess(std::uint32_t hash) const {
    std::uint32_t at = hash & mask_;
    while (index_[at].hash != hash && !index_[at].empty()) at = (at + 1) & mask_;
    return index_[at].slot();
  }
  Slot find(const FlowKey& key) const {
    return find_in_any_segment(key, [&](Slot slot) { return flow(slot).key.segment == key.segment; });
  }
  template <typename Wanted>
  Slot find_in_any_segment(const FlowKey& key, Wanted wanted) const {
    const std::uint32_t hash = hash_flow(key);
    for (std::uint32_t at = hash & mask_; !index_[at].empty(); at = (at + 1) & mask_) {
      const Slot slot = index_[at].slot();
      if (index_[at].hash == hash && flow(slot).key.same_but_for_segment(key) && wanted(slot)) return slot;
    }
    return kNoSlot;
  }
  // The key is new, and size() is below the capacity.
  Slot insert(const FlowKey& key);
  void erase(Slot slot);

  // Lists run through the flows' cold state, the newest first.
  void link(Slot slot, Slot& head, Links FlowColdState::*links);
  // False if it was not listed.
  bool unlink(Slot slot, Slot& head, Links FlowColdState::*links);
  // False if it had to stop short.
  template <typename Visit>
  bool visit_list(Slot slot, Links FlowColdState::*links, std::size_t most, Visit visit) const {
    for (; slot != kNoSlot && most > 0; --most, slot = (cold(slot).*links).next) visit(slot);
    return slot == kNoSlot;
  }

  bool is_missing(const Ptr<Holes>& among, std::uint32_t psn) const {
    return among && among->psns.contains(psn, pages);
  }
  void give_back(Ptr<Holes>& some);

  // Only the pages can run out.
  Pool<Holes> holes;
  PsnBitmap::Pages pages;
  Pool<Reads> reads;
  Pool<Recovery> recoveries;
  Pool<Congestion> congestion;
  Pool<BadIcrcs> bad_icrcs;

 private:
  struct Entry {
    std::uint32_t hash;
    std::uint32_t slot_plus_one;  // So that untouched memory is an empty entry.

    bool empty() const { return slot_plus_one == 0; }
    Slot slot() const { return slot_plus_one - 1; }
  };

  std::uint32_t& bucket_of(const wire::Address& src, const wire::Address& dst);
  HostPair& host_pair(const wire::Address& src, const wire::Address& dst);
  void forget(HostPair& hosts);

  std::uint32_t mask_;
  MappedArray<Entry> index_;
  MappedArray<Flow> flows_;
  MappedArray<FlowColdState> cold_;
  Pool<HostPair> host_pairs_;
  MappedArray<std::uint32_t> host_pair_buckets_;  // An index plus one, as is HostPair::next_in_bucket.
  Slot end_ = 0;
  Slot free_ = kNoSlot;  // Free slots are chained through Flow::connection_slot.
  std::size_t size_ = 0;
  std::uint64_t last_flow_id_ = 0;
  std::uint64_t last_host_pair_id_ = 0;
};

}  // namespace rocesniff::analysis
