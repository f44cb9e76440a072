#pragma once

#include <bitset>
#include <memory>
#include <vector>

#include "rocesniff/store/recorder/handshakes.h"
#include "rocesniff/store/recorder/history.h"
#include "rocesniff/store/recorder/inbox.h"

namespace rocesniff::store {

// A quick first test for a few slots among many.
class SlotFilter {
 public:
  void add(std::uint32_t slot) { bits_.set(slot % bits_.size()); }
  bool may_hold(std::uint32_t slot) const { return bits_[slot % bits_.size()]; }

 private:
  std::bitset<4096> bits_;
};

// Where a port's past packets are.
struct PacketSources {
  const Appender& journal;
  const History& history;
  const Handshakes& handshakes;
};

// Fills a pending incident with its connections' packets: from the history at once, from the journal a block at a time,
// and then as they arrive. Owned by the port's tracker thread.
class OpenIncident {
 public:
  static constexpr std::size_t kMostConnections = analysis::Finding::kMostConnections;

  OpenIncident(std::shared_ptr<PendingIncident> pending, const PacketSources& sources, Nanos now);

  // Takes on those of the connections that are new to it, while it has room.
  void cover(const std::vector<analysis::ConnectionRef>& connections, Nanos now);
  bool covers(const analysis::ConnectionRef& connection) const;

  // Searches one more block of the journal, unless that is past `last_sequence`. False if it searched none.
  bool search(std::uint64_t last_sequence = UINT64_MAX);
  // `frame` is cut to what may be kept, and has system time.
  void follow(std::uint64_t number, wire::Link link, const wire::Frame& frame, analysis::Tag tag);
  void add_followed_slots(SlotFilter& filter) const;

  // A copy with all that led up to the finding, once that is collected; null before and after.
  std::shared_ptr<PendingIncident> take_draft();
  bool due(Nanos now) const;
  std::shared_ptr<PendingIncident> finish();
  PendingIncident& pending() const { return *pending_; }

 private:
  // One slot's packets that were in the journal when it was taken on.
  struct JournalSearch {
    std::uint32_t slot;
    Progress progress;  // As it was then; `released` counts up as they are found.
    std::uint32_t depth;
    std::uint32_t extras;  // NAKs and CNPs that it may still take from outside the depth.
    std::uint64_t next_sequence;
  };

  bool adopt(const analysis::ConnectionRef& connection);
  void copy_handshake(analysis::ConnectionRef connection);
  void collect(const std::vector<std::uint32_t>& slots);
  void search_block(const Block& block);

  std::shared_ptr<PendingIncident> pending_;
  const PacketSources* sources_;
  std::vector<JournalSearch> searches_;
  std::vector<std::uint32_t> known_slots_;
  std::size_t room_before_;  // Bytes not yet promised to a connection.
  std::size_t room_after_;
  Nanos opened_;
  Nanos open_until_;
  Nanos steady_opened_;
  bool drafted_ = false;
};

}  // namespace rocesniff::store
