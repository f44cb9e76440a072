#include "rocesniff/store/journal/block_pool.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "rocesniff/base/units.h"

namespace rocesniff::store {
namespace {

constexpr std::uint64_t kSmallestBlock = 64 * kKiB;
constexpr std::uint64_t kLargestBlock = 4 * kMiB;
constexpr std::uint64_t kUsualBlocks = 128;
static_assert(kMostKept + record_overhead(wire::Link::kInfiniBand) + sizeof(IndexEntry) <= kSmallestBlock);

constexpr std::uint32_t kBeingReused = 1U << 31;
constexpr std::uint64_t kNoName = std::numeric_limits<std::uint64_t>::max();
constexpr std::uint64_t kStillOpen = std::numeric_limits<std::uint64_t>::max();

// Never given twice, and in order within a port.
std::uint64_t block_name(const PortJournalState& port_state, std::uint64_t sequence) {
  return std::uint64_t{port_state.index} << 48 | sequence;
}

std::uint64_t block_size_for(std::uint64_t journal_size) {
  return std::clamp(journal_size / kUsualBlocks / kSmallestBlock * kSmallestBlock, kSmallestBlock, kLargestBlock);
}

}  // namespace

// What can be read of a block without a pin.
struct BlockPool::Slot {
  std::atomic<std::uint64_t> name{kNoName};
  std::atomic<std::uint64_t> closed_as{0};  // 0 until it is first used.
  std::atomic<std::uint32_t> pins{0};
};

BlockPool::BlockPool(std::uint64_t size) : memory_(size), blocks_(size / block_size_for(size)), slots_(blocks_.size()) {
  std::uint8_t* next = memory_.data();
  for (Block& block : blocks_) {
    block.data = next;
    next += block_size_for(size);
    block.index_end = reinterpret_cast<IndexEntry*>(next);
  }
}

BlockPool::~BlockPool() = default;

Pin BlockPool::open(PortJournalState& port_state, wire::Link link, std::uint64_t first_packet) {
  Slot* oldest = nullptr;
  for (std::uint32_t pins = 1; pins != 0;) {
    oldest = nullptr;
    std::uint64_t oldest_closing = kStillOpen;
    for (Slot& slot : slots_) {
      const std::uint64_t closing = slot.closed_as.load(std::memory_order_relaxed);
      if (closing >= oldest_closing || slot.pins.load(std::memory_order_relaxed) != 0) continue;
      oldest = &slot;
      oldest_closing = closing;
    }
    if (oldest == nullptr) return {};
    pins = 0;
    oldest->pins.compare_exchange_strong(pins, kBeingReused);
  }

  Block& block = blocks_[oldest - slots_.data()];
  if (block.port_state != nullptr && block.port_state->has_writer)
    block.port_state->dropped += block.committed - block.drained;
  block.port_state = &port_state;
  block.sequence = port_state.blocks_opened;
  block.first_packet = first_packet;
  block.link = link;
  block.drained = 0;
  block.committed = 0;
  block.has_repeats = block.has_priorities = block.closed = false;
  oldest->name = block_name(port_state, block.sequence);
  oldest->closed_as = kStillOpen;
  oldest->pins = port_state.has_writer && !port_state.live ? 2 : 1;
  ++port_state.blocks_opened;
  return {&block, Unpin{this}};
}

void BlockPool::close(Block& block) {
  slots_[place_of(block)].closed_as = ++closings_;
  block.closed = true;
}

void BlockPool::drained(Block& block) {
  block.port_state->blocks_drained = block.sequence + 1;
  if (!block.port_state->live) unpin(block);
}

Pin BlockPool::pin_from(const PortJournalState& port_state, std::uint64_t sequence) {
  // Blocks opened during the search are left out, or it might find one of them and miss the one before.
  const std::uint64_t end = block_name(port_state, port_state.blocks_opened);
  for (std::uint64_t least = block_name(port_state, sequence); least < end;) {
    std::uint64_t best = end;
    std::size_t best_place = 0;
    for (std::size_t place = 0; place < slots_.size() && best != least; ++place) {
      const std::uint64_t name = slots_[place].name;
      if (name < least || name >= best) continue;
      best = name;
      best_place = place;
    }
    if (best == end) break;
    if (Pin pin = try_pin(best_place, best)) return pin;
    least = best + 1;
  }
  return {};
}

std::vector<Pin> BlockPool::pin_newest(std::size_t most) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::size_t>> used;
  for (std::size_t place = 0; place < slots_.size(); ++place) {
    const std::uint64_t name = slots_[place].name;
    if (name != kNoName) used.emplace_back(slots_[place].closed_as.load(), name, place);
  }
  std::sort(used.rbegin(), used.rend());
  std::vector<Pin> pins;
  for (const auto& [closing, name, place] : used) {
    if (pins.size() == most) break;
    if (Pin pin = try_pin(place, name)) pins.push_back(std::move(pin));
  }
  return pins;
}

std::uint64_t BlockPool::age(const Block& block) const { return closings_ - slots_[place_of(block)].closed_as; }

std::size_t BlockPool::holdable() const { return size() - size() / 16 - port_states_ - 1; }

bool BlockPool::admit_port() {
  if (++port_states_ <= size() / 2) return true;
  --port_states_;
  return false;
}

Pin BlockPool::try_pin(std::size_t place, std::uint64_t name) {
  Slot& slot = slots_[place];
  std::uint32_t pins = slot.pins;
  do {
    if (pins == kBeingReused) return {};
  } while (!slot.pins.compare_exchange_weak(pins, pins + 1));
  Pin pin(&blocks_[place], Unpin{this});
  if (slot.name != name) pin.reset();
  return pin;
}

void BlockPool::unpin(Block& block) { --slots_[place_of(block)].pins; }

}  // namespace rocesniff::store
