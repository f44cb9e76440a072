#include "rocesniff/analysis/flows/flow_table.h"

#include <bit>

namespace rocesniff::analysis {
namespace {

// Even a small table can follow a hundred flows that miss a whole window each.
constexpr std::size_t kLeastPages = 4096;

}  // namespace

FlowTable::FlowTable(std::size_t capacity)
    : holes(2 * capacity),
      pages(capacity + kLeastPages),
      reads(capacity),
      recoveries(capacity),
      congestion(capacity),
      bad_icrcs(capacity),
      mask_(static_cast<std::uint32_t>(std::bit_ceil(2 * capacity) - 1)),
      index_(std::size_t{mask_} + 1, Mapping::Pages::kTransparentHuge),
      flows_(capacity, Mapping::Pages::kTransparentHuge),
      cold_(capacity, Mapping::Pages::kTransparentHuge),
      host_pairs_(2 * capacity),
      host_pair_buckets_(capacity) {}

Slot FlowTable::insert(const FlowKey& key) {
  const Slot slot = free_ == kNoSlot ? end_++ : std::exchange(free_, flow(free_).connection_slot);
  ++size_;
  flow(slot) = Flow{.key = key, .connection_slot = slot};
  HostPair& hosts = host_pair(key.src, key.dst);
  if (!hosts.reverse) {
    hosts.reverse = &host_pair(key.dst, key.src);
    hosts.reverse->reverse = &hosts;
  }
  ++hosts.flows;
  hosts.has_tenants |= find_in_any_segment(key, [](Slot) { return true; }) != kNoSlot;
  cold(slot) = {.id = ++last_flow_id_, .hosts = &hosts};
  link(slot, hosts.newest_flow, &FlowColdState::in_hosts);

  const std::uint32_t hash = hash_flow(key);
  std::uint32_t at = hash & mask_;
  while (!index_[at].empty()) at = (at + 1) & mask_;
  index_[at] = {hash, slot + 1};
  return slot;
}

void FlowTable::erase(Slot slot) {
  std::uint32_t gap = hash_flow(flow(slot).key) & mask_;
  while (index_[gap].slot() != slot) gap = (gap + 1) & mask_;
  // Later entries of the run move back into the gap, so no tombstones pile up under churn.
  for (std::uint32_t at = (gap + 1) & mask_; !index_[at].empty(); at = (at + 1) & mask_) {
    if (((at - index_[at].hash) & mask_) >= ((at - gap) & mask_)) index_[std::exchange(gap, at)] = index_[at];
  }
  index_[gap] = {};

  FlowColdState& state = cold(slot);
  give_back(state.request_holes);
  give_back(state.response_holes);
  reads.give_back(state.reads);
  recoveries.give_back(state.recovery);
  congestion.give_back(state.congestion);
  bad_icrcs.give_back(state.bad_icrcs);
  HostPair& hosts = *state.hosts;
  unlink(slot, hosts.newest_flow, &FlowColdState::in_hosts);
  if (--hosts.flows == 0 && hosts.reverse->flows == 0) {
    if (&*hosts.reverse != &hosts) forget(*hosts.reverse);
    forget(hosts);
  }
  state.id = 0;
  flow(slot) = Flow{.connection_slot = std::exchange(free_, slot)};
  --size_;
}

void FlowTable::give_back(Ptr<Holes>& some) {
  if (some) some->psns.remove(some->psns.span(), pages);
  holes.give_back(some);
}

void FlowTable::link(Slot slot, Slot& head, Links FlowColdState::*links) {
  cold(slot).*links = {.next = head, .listed = true};
  if (head != kNoSlot) (cold(head).*links).previous = slot;
  head = slot;
}

bool FlowTable::unlink(Slot slot, Slot& head, Links FlowColdState::*links) {
  const Links own = std::exchange(cold(slot).*links, {});
  if (!own.listed) return false;
  (own.previous == kNoSlot ? head : (cold(own.previous).*links).next) = own.next;
  if (own.next != kNoSlot) (cold(own.next).*links).previous = own.previous;
  return true;
}

std::uint32_t& FlowTable::bucket_of(const wire::Address& src, const wire::Address& dst) {
  return host_pair_buckets_[hash_flow(src, dst, 0) % host_pair_buckets_.size()];
}

HostPair& FlowTable::host_pair(const wire::Address& src, const wire::Address& dst) {
  std::uint32_t& bucket = bucket_of(src, dst);
  for (std::uint32_t at = bucket; at != 0; at = host_pairs_[at - 1].next_in_bucket) {
    if (host_pairs_[at - 1].src == src && host_pairs_[at - 1].dst == dst) return host_pairs_[at - 1];
  }
  HostPair& hosts = *host_pairs_.take();
  hosts = {.src = src, .dst = dst, .id = ++last_host_pair_id_, .index = host_pairs_.index_of(hosts)};
  hosts.next_in_bucket = std::exchange(bucket, hosts.index + 1);
  return hosts;
}

void FlowTable::forget(HostPair& hosts) {
  std::uint32_t* at = &bucket_of(hosts.src, hosts.dst);
  while (*at != hosts.index + 1) at = &host_pairs_[*at - 1].next_in_bucket;
  *at = hosts.next_in_bucket;
  Ptr<HostPair> item = &hosts;
  host_pairs_.give_back(item);
}

}  // namespace rocesniff::analysis
