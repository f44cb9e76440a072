#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "rocesniff/base/mapping.h"
#include "rocesniff/store/journal/block.h"

namespace rocesniff::store {

// The journal's memory, shared by all ports. Any thread may call it, and none ever waits for another: a block stays
// what it is while it is pinned, and the oldest one that is not is the next to be reused.
class BlockPool {
  struct Slot;
  struct Unpin {
    BlockPool* pool;
    void operator()(Block* block) const { pool->unpin(*block); }
  };

 public:
  using Pin = std::unique_ptr<Block, Unpin>;

  explicit BlockPool(std::uint64_t size);
  ~BlockPool();

  // The port's next block, for its one appender; null if all are pinned. What the writer had not taken from it counts
  // as dropped. So that a port that is not live loses nothing, its blocks get a second pin: see drained().
  Pin open(PortJournalState& port_state, wire::Link link, std::uint64_t first_packet);
  void close(Block& block);
  // The writer has taken all of this closed block.
  void drained(Block& block);

  // The port's oldest block from that sequence number on; null if there is none.
  Pin pin_from(const PortJournalState& port_state, std::uint64_t sequence);
  // The newest blocks of all ports, newest first.
  std::vector<Pin> pin_newest(std::size_t most);

  // How many blocks have been closed since this closed one was.
  std::uint64_t age(const Block& block) const;
  // How many blocks may be held while capture still finds free ones.
  std::size_t holdable() const;
  // False if there are too few blocks for one more port.
  bool admit_port();
  std::size_t size() const { return blocks_.size(); }

 private:
  Pin try_pin(std::size_t place, std::uint64_t name);
  void unpin(Block& block);
  std::size_t place_of(const Block& block) const { return &block - blocks_.data(); }

  Mapping memory_;
  std::vector<Block> blocks_;
  std::vector<Slot> slots_;
  std::atomic<std::uint64_t> closings_{0};
  std::atomic<std::size_t> port_states_{0};
};

using Pin = BlockPool::Pin;

}  // namespace rocesniff::store
