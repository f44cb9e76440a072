#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rocesniff/base/mapping.h"
#include "rocesniff/base/token_bucket.h"
#include "rocesniff/base/units.h"
#include "rocesniff/store/journal/appender.h"
#include "rocesniff/store/recorder/record_slab.h"

namespace rocesniff::store {

// Where one connection stands. Packets are named by their ordinal on the connection, which wraps.
struct Progress {
  static constexpr std::uint32_t kRecoveryPackets = 2048;  // This many packets without a sign of trouble end it.

  std::uint32_t count;      // Appended to the journal.
  std::uint32_t released;   // No longer in the journal.
  std::uint32_t answered;   // The last answer.
  std::uint32_t last_good;  // The last answer before the trouble began, or else before congestion did, or else of all.
  std::uint32_t clear_at;   // The count at which the congestion is over.
  std::uint32_t recovered_at;  // The count at which the trouble is over.
  std::uint32_t quiet_at;      // The count when it fell silent with a request unanswered.

  bool troubled() const { return recovered_at - count - 1 < kRecoveryPackets; }
  bool congested() const { return clear_at - count - 1 < kRecoveryPackets; }
  bool must_retain() const { return troubled() || quiet_at == count; }
  bool near_last_good(std::uint32_t ordinal, std::uint32_t depth) const {
    return ordinal - last_good + depth / 2 < depth;
  }
  // The packets that explain a fault: the last ones, and those around the start of the trouble.
  bool worth_keeping(std::uint32_t ordinal, std::uint32_t depth) const {
    return count - ordinal <= depth || near_last_good(ordinal, depth);
  }
};

// Keeps each connection's last packets, and those around a fault's start, once the journal lets go of them. It decides
// only then, when it is known what came after: a busy connection has newer packets by that time, and costs no copy at
// all. Owned by the port's tracker thread.
class History {
 public:
  static constexpr std::size_t kSize = 16 * kMiB;
  static constexpr std::uint32_t kDepth = 1024;
  static constexpr std::uint32_t kMostSlots = 1 << 22;

  History();

  // Before the batch is appended. Returns whether it holds a CM message.
  bool note(const Batch& batch);
  void note_quiet(std::uint32_t slot);
  void tick(Nanos now);
  void evicting(const Block& block);
  void never_stored(std::uint32_t slot);

  // `slot` is below kMostSlots.
  const Progress& progress(std::uint32_t slot) const { return progress_[slot]; }
  // Where the packets to this end began, which is another slot than its connection's if it was paired late.
  std::optional<std::uint32_t> first_slot(const analysis::Endpoint& destination) const;
  void copy(std::uint32_t slot, std::uint32_t depth, Excerpt& out) const;
  // Copies whole slots from `cursor` on, for a short while, and moves it on. False at the end.
  bool copy_some(std::uint32_t& cursor, Excerpt& out) const;

 private:
  struct Kept {
    RecordSlab::Queue onset;  // Around the last good answer, and older than all in `recent`.
    RecordSlab::Queue recent;
    Nanos touched;

    std::uint32_t records() const { return onset.records + recent.records; }
  };
  struct FirstSlot {
    std::uint32_t check;
    std::uint32_t slot;
  };

  void note_flagged(const wire::Packet& packet, analysis::Tag tag);
  // Returns the chunks that it cost.
  std::uint32_t keep_record(const Block& block, std::uint32_t record, std::uint32_t ordinal);
  bool make_room(std::uint32_t slot, std::uint32_t chunks);
  std::uint64_t retention_rank(std::uint32_t slot) const;
  void give_up_one(std::uint32_t slot);
  void retire_oldest_recent(std::uint32_t slot);

  Mapping memory_;
  Progress* progress_;
  Kept* kept_;
  std::uint32_t slots_kept_ = 0;  // None from here on has anything kept.
  std::vector<FirstSlot> first_slots_;
  RecordSlab slab_;
  TokenBucket credit_;  // Chunks that may be copied.
  unsigned pressure_ = 0;
  Nanos now_ = 0;
};

}  // namespace rocesniff::store
