#include "rocesniff/store/recorder/history.h"

#include <algorithm>
#include <array>

namespace rocesniff::store {
namespace {

// Copying is what costs time, so it has a budget: a few packets in a hundred at line rate, and all at low rates.
constexpr double kChunksPerSecond = 250'000;
constexpr double kChunksPerPacket = 1.0 / 64;
constexpr double kMostCredit = 1'000'000;
// Each step of pressure halves the depth, so the slowest connections are the last to lose their history. Retained
// ones feel it only from this step on.
constexpr unsigned kRetainGrace = 11;
constexpr unsigned kMostPressure = kRetainGrace + 11;
static_assert((History::kDepth >> (kMostPressure - kRetainGrace)) == 0);

constexpr std::uint32_t kCostOfTaking = 3;  // A chunk that must first be taken from another connection.
constexpr std::size_t kPrefetchedEntries = 128;
constexpr Nanos kRetainTime = 5 * kMinute;
constexpr std::size_t kFirstSlots = 1 << 16;

std::uint64_t destination_hash(const wire::Address& address, std::uint32_t qp) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  const std::uint64_t mixed = (address.hash() + qp) * kOdd;
  return mixed ^ mixed >> 32;
}

}  // namespace

History::History()
    : memory_(kMostSlots * (sizeof(Progress) + sizeof(Kept))),
      progress_(reinterpret_cast<Progress*>(memory_.data())),
      kept_(reinterpret_cast<Kept*>(progress_ + kMostSlots)),
      first_slots_(kFirstSlots),
      slab_(kSize),
      credit_(kChunksPerSecond, kMostCredit) {}

bool History::note(const Batch& batch) {
  constexpr std::uint16_t kCongestion = wire::Packet::kCongested | wire::Packet::kCnp;
  const auto packets = batch.packets;
  const auto tags = batch.tags;
  Progress* const all_progress = progress_;
  bool handshake = false;
  for (std::size_t i = 0; i < tags.size(); ++i) {
    const analysis::Tag& tag = tags[i];
    if (tag.undecoded && tag.slot < kMostSlots) [[likely]] {
      ++all_progress[tag.slot].count;
      continue;
    }
    handshake |= tag.has(analysis::Tag::kHandshake);
    if (tag.slot >= kMostSlots || packets[i].kind != wire::FrameKind::kPacket) continue;
    Progress& progress = all_progress[tag.slot];
    if (tag.flags == 0 && !packets[i].has(wire::Packet::kHasAeth | kCongestion)) {
      ++progress.count;
      continue;
    }
    if (packets[i].has(wire::Packet::kHasAeth)) {
      progress.answered = progress.count;
      if (!progress.troubled() && !progress.congested()) progress.last_good = progress.count;
    }
    ++progress.count;
    if (packets[i].has(kCongestion)) progress.clear_at = progress.count + Progress::kRecoveryPackets;
    if (tag.flags != 0) note_flagged(packets[i], tag);
  }
  return handshake;
}

void History::note_flagged(const wire::Packet& packet, analysis::Tag tag) {
  Progress& progress = progress_[tag.slot];
  if (tag.has(analysis::Tag::kFirst)) {
    progress.answered = progress.last_good = progress.count - 1;
    progress.recovered_at = progress.clear_at = progress.count;
    const std::uint64_t hash = destination_hash(packet.dst, packet.dest_qp);
    first_slots_[hash % kFirstSlots] = {static_cast<std::uint32_t>(hash >> 32), tag.slot};
  }
  if (tag.has(analysis::Tag::kNotable | analysis::Tag::kResent) && !packet.has(wire::Packet::kMad)) {
    if (!progress.troubled()) progress.last_good = progress.answered;
    progress.recovered_at = progress.count + Progress::kRecoveryPackets;
  }
}

void History::note_quiet(std::uint32_t slot) {
  if (slot < kMostSlots) progress_[slot].quiet_at = progress_[slot].count;
}

void History::tick(Nanos now) {
  now_ = now;
  credit_.refill(now);
}

void History::never_stored(std::uint32_t slot) {
  if (slot < kMostSlots) ++progress_[slot].released;
}

void History::evicting(const Block& block) {
  const std::uint32_t records = block.committed.load(std::memory_order_relaxed);
  const std::uint32_t usual_depth = kDepth >> pressure_;
  const std::uint32_t retained_depth = kDepth >> (std::max(pressure_, kRetainGrace) - kRetainGrace);
  const Priority least_priority = pressure_ == 0 ? Priority::kCnp : Priority::kNotable;
  Progress* const all_progress = progress_;
  std::uint32_t cost = 0;
  const IndexEntry* next = block.index_end;
  for (std::uint32_t i = 0; i < records; ++i) {
    const IndexEntry& entry = *--next;
    const std::uint32_t slot = block.slot(entry);
    __builtin_prefetch(next - kPrefetchedEntries);  // The block is the oldest, so it has long left the cache.
    if (slot >= kMostSlots) continue;
    Progress& progress = all_progress[slot];
    const std::uint32_t ordinal = progress.released++;
    if (entry.priority() == Priority::kOrdinary && !progress.worth_keeping(ordinal, kDepth)) continue;
    const std::uint32_t depth = progress.must_retain() ? retained_depth : usual_depth;
    if (progress.worth_keeping(ordinal, depth) || (entry.priority() >= least_priority && depth > 0))
      cost += keep_record(block, i, ordinal);
  }
  const double earned = records * kChunksPerPacket - cost;
  credit_.add(earned);
  if (credit_.fullness() < 0.5 && earned < 0 && pressure_ < kMostPressure) ++pressure_;
  if (credit_.fullness() > 0.75 && pressure_ > 0) --pressure_;
}

std::uint32_t History::keep_record(const Block& block, std::uint32_t record, std::uint32_t ordinal) {
  const IndexEntry& entry = block.entry(record);
  const std::uint32_t slot = block.slot(entry);
  Block::RecordRoom room;
  Bytes bytes = block.record(record, room);
  // When memory or time is short, payload is the first thing to go. Two chunks hold any headers.
  std::array<std::uint8_t, 216> shortened;
  if (bytes.size() > shortened.size() && entry.priority() != Priority::kNotable &&
      (pressure_ > 0 || slab_.half_full())) {
    wire::Frame frame = decode_record(block.link, bytes.data());
    frame.captured = shortened.size() - record_overhead(block.link);
    encode_record(block.link, frame, shortened.data());
    bytes = shortened;
  }

  const std::uint32_t chunks = RecordSlab::needed_for(bytes.size());
  Kept& kept = kept_[slot];
  kept.touched = now_;
  if (kept.recent.records >= kDepth) retire_oldest_recent(slot);
  const std::uint32_t cost = slab_.free_count() < chunks ? kCostOfTaking * chunks : chunks;
  if (make_room(slot, chunks)) {
    const RecordSlab::Label label{block.first_packet + record, static_cast<std::uint16_t>(block.link), slot, ordinal};
    slab_.push(kept.recent, label, bytes);
    slots_kept_ = std::max(slots_kept_, slot + 1);
  }
  return cost;
}

void History::retire_oldest_recent(std::uint32_t slot) {
  Kept& kept = kept_[slot];
  if (!progress_[slot].near_last_good(slab_.front(kept.recent).ordinal, kDepth)) return slab_.pop(kept.recent);
  slab_.move_front(kept.recent, kept.onset);
  if (kept.onset.records > kDepth) slab_.pop(kept.onset);
}

// Higher keeps its chunks longer: a retained connection, and among equals the one that has fewer.
std::uint64_t History::retention_rank(std::uint32_t slot) const {
  const bool must_retain = progress_[slot].must_retain() && now_ - kept_[slot].touched < kRetainTime;
  return std::uint64_t{must_retain} << 32 | ~kept_[slot].records();
}

bool History::make_room(std::uint32_t slot, std::uint32_t chunks) {
  constexpr int kCandidates = 4;
  while (slab_.free_count() < chunks) {
    std::uint32_t victim = slot;
    for (int i = 0; i < kCandidates && victim == slot; ++i) {
      const std::uint32_t holder = slab_.next_holder();
      if (kept_[holder].records() > 0 && retention_rank(holder) < retention_rank(slot)) victim = holder;
    }
    if (kept_[victim].records() == 0) return false;
    give_up_one(victim);
  }
  return true;
}

// What led up to the trouble is worth as much as what came last, so each gets half of what the connection has.
void History::give_up_one(std::uint32_t slot) {
  Kept& kept = kept_[slot];
  while (kept.recent.records > kept.onset.records) {
    const bool leads_up = progress_[slot].last_good - slab_.front(kept.recent).ordinal < kDepth / 2;
    if (!leads_up) return slab_.pop(kept.recent);
    slab_.move_front(kept.recent, kept.onset);
  }
  slab_.pop(kept.onset);
}

std::optional<std::uint32_t> History::first_slot(const analysis::Endpoint& destination) const {
  if (!destination.qp) return std::nullopt;
  const std::uint64_t hash = destination_hash(destination.address, *destination.qp);
  const FirstSlot& found = first_slots_[hash % kFirstSlots];
  return found.check == hash >> 32 ? std::optional(found.slot) : std::nullopt;
}

void History::copy(std::uint32_t slot, std::uint32_t depth, Excerpt& out) const {
  // With room for them all, this also takes the NAKs and CNPs from in between.
  const auto wanted = [&](std::uint32_t ordinal) {
    return depth >= 2 * kDepth || progress_[slot].worth_keeping(ordinal, depth);
  };
  slab_.copy(kept_[slot].onset, wanted, out);
  slab_.copy(kept_[slot].recent, wanted, out);
}

bool History::copy_some(std::uint32_t& cursor, Excerpt& out) const {
  constexpr std::uint32_t kWorkAtOnce = 2048;
  const auto all = [](std::uint32_t) { return true; };
  for (std::uint32_t work = 0; cursor < slots_kept_ && work < kWorkAtOnce; ++cursor) {
    slab_.copy(kept_[cursor].onset, all, out);
    slab_.copy(kept_[cursor].recent, all, out);
    work += 1 + kept_[cursor].records();
  }
  return cursor < slots_kept_;
}

}  // namespace rocesniff::store
