#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "rocesniff/analysis/table/flow.h"
#include "rocesniff/base/mapping.h"

namespace rocesniff::analysis {

// Flows never move, and the index never grows, so there is no pause to rehash. All of it is mapped at the start and
// touched only as flows appear. A general hash map can neither do that nor be prefetched in stages.
class FlowTable {
 public:
  explicit FlowTable(std::size_t capacity);
  FlowTable(const FlowTable&) = delete;
  FlowTable& operator=(const FlowTable&) = delete;
  ~FlowTable();

  Flow& flow(Slot slot) const { return flows_[slot]; }
  Detail& detail(Slot slot) const { return details_[slot]; }
  std::size_t size() const { return end_ - free_.size(); }
  // No slot from here on has been used.
  Slot end() const { return end_; }

  void prefetch_index(std::uint32_t hash) const { __builtin_prefetch(&index_[hash & mask_]); }
  // Almost surely the flow with this hash, without touching it.
  Slot guess(std::uint32_t hash) const {
    std::uint32_t at = hash & mask_;
    while (index_[at].hash != hash && !index_[at].empty()) at = (at + 1) & mask_;
    return index_[at].slot();
  }
  Slot find(const FlowKey& key) const;
  // The key is new, and size() is below the capacity.
  Slot insert(const FlowKey& key);
  void erase(Slot slot);

 private:
  struct Entry {
    std::uint32_t hash;
    std::uint32_t slot_plus_one;  // So that untouched memory is an empty entry.

    bool empty() const { return slot_plus_one == 0; }
    Slot slot() const { return slot_plus_one - 1; }
  };

  std::uint32_t mask_;
  Mapping index_memory_;
  Mapping flow_memory_;
  Mapping detail_memory_;
  Entry* index_;
  Flow* flows_;
  Detail* details_;
  Slot end_ = 0;
  std::vector<Slot> free_;
};

}  // namespace rocesniff::analysis
