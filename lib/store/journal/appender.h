#pragma once

#include <boost/circular_buffer.hpp>
#include <functional>
#include <span>

#include "rocesniff/analysis/tracker.h"
#include "rocesniff/base/wakeup.h"
#include "rocesniff/store/journal/block_pool.h"
#include "rocesniff/store/journal/cut.h"

namespace rocesniff::store {

// What one call of PortJournal::append() brings.
struct Batch {
  wire::Link link;
  std::span<const wire::Frame> frames;
  std::span<const wire::Packet> packets;
  std::span<const analysis::Tag> tags;
  Nanos system_offset;
};

// Lays one port's packets out as pcap records in the journal. Owned by the port's tracker thread.
class Appender {
 public:
  // Sees every packet once more, in order, just before the journal lets go of it.
  class EvictionListener {
   public:
    virtual ~EvictionListener() = default;
    virtual void evicting(const Block& block) = 0;
    virtual void never_stored(std::uint32_t slot) = 0;
  };

  Appender(BlockPool& pool, PortJournalState& port_state, Cut cut, Wakeup& writer);

  void set_listener(EvictionListener& listener) { listener_ = &listener; }
  bool has_room() const;
  void append(const Batch& batch);
  // Lets go of blocks that other ports' traffic has made old.
  void release_old_blocks();

  // The oldest block from that sequence number on that the listener has not yet seen leave; null if there is none.
  const Block* held_from(std::uint64_t sequence) const;
  std::uint64_t packets() const { return packets_; }
  const PortJournalState& port_state() const { return port_state_; }
  const Cut& cut() const { return cut_; }

 private:
  // Both return the first frame that they did not deal with.
  template <bool kErf>
  std::size_t fill_block(const Batch& batch, std::size_t from);
  std::size_t drop(const Batch& batch, std::size_t from);

  bool open_block(wire::Link link);
  void close_block();
  void release_oldest();

  BlockPool& pool_;
  PortJournalState& port_state_;
  Cut cut_;
  Wakeup& writer_;
  EvictionListener* listener_ = nullptr;
  Pin open_;
  boost::circular_buffer<Pin> held_;  // Closed, oldest first.
  std::uint64_t packets_ = 0;
};

}  // namespace rocesniff::store
