#include "rocesniff/analysis/table/flow_table.h"

#include <bit>
#include <memory>

namespace rocesniff::analysis {

FlowTable::FlowTable(std::size_t capacity)
    : mask_(static_cast<std::uint32_t>(std::bit_ceil(2 * capacity) - 1)),
      index_memory_((std::size_t{mask_} + 1) * sizeof(Entry)),
      flow_memory_(capacity * sizeof(Flow)),
      detail_memory_(capacity * sizeof(Detail)),
      index_(reinterpret_cast<Entry*>(index_memory_.data())),
      flows_(reinterpret_cast<Flow*>(flow_memory_.data())),
      details_(reinterpret_cast<Detail*>(detail_memory_.data())) {}

FlowTable::~FlowTable() {
  for (Slot slot = 0; slot < end_; ++slot) {
    if (flows_[slot].in_use()) std::destroy_at(&details_[slot]);
  }
}

Slot FlowTable::find(const FlowKey& key) const {
  const std::uint32_t hash = hash_flow(key.src, key.dst, key.qp);
  for (std::uint32_t at = hash & mask_; !index_[at].empty(); at = (at + 1) & mask_) {
    if (index_[at].hash == hash && flows_[index_[at].slot()].key == key) return index_[at].slot();
  }
  return kNoSlot;
}

Slot FlowTable::insert(const FlowKey& key) {
  const Slot slot = free_.empty() ? end_++ : free_.back();
  if (!free_.empty()) free_.pop_back();
  std::construct_at(&flows_[slot])->key = key;
  std::construct_at(&details_[slot]);
  const std::uint32_t hash = hash_flow(key.src, key.dst, key.qp);
  std::uint32_t at = hash & mask_;
  while (!index_[at].empty()) at = (at + 1) & mask_;
  index_[at] = {hash, slot + 1};
  return slot;
}

void FlowTable::erase(Slot slot) {
  const FlowKey& key = flows_[slot].key;
  std::uint32_t gap = hash_flow(key.src, key.dst, key.qp) & mask_;
  while (index_[gap].slot() != slot) gap = (gap + 1) & mask_;
  // Later entries of the run move back into the gap, so no tombstones pile up under churn.
  for (std::uint32_t at = (gap + 1) & mask_; !index_[at].empty(); at = (at + 1) & mask_) {
    if (((at - index_[at].hash) & mask_) >= ((at - gap) & mask_)) index_[std::exchange(gap, at)] = index_[at];
  }
  index_[gap] = {};
  std::destroy_at(&details_[slot]);
  flows_[slot].key.qp = FlowKey::kNoQp;
  flows_[slot].flags = 0;
  free_.push_back(slot);
}

}  // namespace rocesniff::analysis
