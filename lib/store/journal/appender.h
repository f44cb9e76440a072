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

  bool is_packet(std::size_t i) const { return tags[i].undecoded || packets[i].kind == wire::FrameKind::kPacket; }
};

// Lays one port's packets out in the journal. Owned by the port's tracker thread.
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
  // The last bytes that are kept of a packet: all that it has after its BTH, if it is to be stored as a repeat.
  using Tail [[gnu::vector_size(16)]] = std::uint64_t;
  // The latest packet of a shape that was stored whole.
  struct alignas(64) Whole {
    Tail tail;
    Tail after_bth;  // A mask.
    Nanos time;
    std::uint64_t sequence;  // Of its block.
    std::uint32_t shape;
    std::uint32_t slot;
    std::uint32_t number;
    std::uint16_t kept;
    std::uint16_t bth_offset;
  };

  // Both return the first frame that they did not deal with.
  std::size_t fill_block(const Batch& batch, std::size_t from);
  std::size_t drop(const Batch& batch, std::size_t from);
  // Both return false if they stored nothing.
  bool add_repeat(IndexEntry* entry, const wire::Frame& frame, const analysis::Tag& tag, std::uint32_t kept,
                  Nanos time);
  bool add_any(IndexEntry* entry, const Batch& batch, std::size_t i);
  void remember(const IndexEntry* entry, Bytes kept, std::uint32_t shape, Nanos time);

  bool open_block(wire::Link link);
  void close_block();
  void release_oldest();

  BlockPool& pool_;
  PortJournalState& port_state_;
  Cut cut_;
  Wakeup& writer_;
  EvictionListener* listener_ = nullptr;
  Mapping wholes_memory_{analysis::Tag::kShapes * sizeof(Whole)};
  Whole* const wholes_ = reinterpret_cast<Whole*>(wholes_memory_.data());
  Pin open_;
  std::uint64_t open_sequence_ = 0;
  std::uint8_t* free_ = nullptr;      // Where the open block's bytes end.
  boost::circular_buffer<Pin> held_;  // Closed, oldest first.
  std::uint64_t packets_ = 0;
};

}  // namespace rocesniff::store
