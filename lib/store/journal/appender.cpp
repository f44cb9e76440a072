#include "rocesniff/store/journal/appender.h"

#include <chrono>
#include <thread>

#include "rocesniff/wire/layout.h"
#include "rocesniff/wire/mad.h"

namespace rocesniff::store {
namespace {

constexpr std::ptrdiff_t kLongestPatch = 20;

// Such as congestion control's, which come by the thousand.
bool is_probe(const wire::Frame& frame, const wire::Packet& packet) {
  return packet.has(wire::Packet::kMad) && packet.icrc != wire::Icrc::kBad && !wire::is_known_mad(frame, packet);
}

inline Priority priority_of(const wire::Frame& frame, const wire::Packet& packet, analysis::Tag tag) {
  if (tag.has(analysis::Tag::kNotable) && !is_probe(frame, packet)) return Priority::kNotable;
  return packet.has(wire::Packet::kCnp) ? Priority::kCnp : Priority::kOrdinary;
}

}  // namespace

Appender::Appender(BlockPool& pool, PortJournalState& port_state, Cut cut, Wakeup& writer)
    : pool_(pool), port_state_(port_state), cut_(cut), writer_(writer), held_(pool.size()) {}

bool Appender::has_room() const {
  return port_state_.live || !port_state_.has_writer ||
         port_state_.blocks_opened - port_state_.blocks_drained <= pool_.size() / 2;
}

void Appender::append(const Batch& batch) {
  release_old_blocks();
  if (open_ && open_->link != batch.link && !batch.frames.empty()) close_block();
  for (std::size_t next = 0; next < batch.frames.size();) {
    if (!open_ && !open_block(batch.link)) {
      next = drop(batch, next);
      continue;
    }
    next = fill_block(batch, next);
    if (next < batch.frames.size()) close_block();
  }
}

[[gnu::always_inline]] inline bool Appender::add_repeat(IndexEntry* entry, const wire::Frame& frame,
                                                        const analysis::Tag& tag, std::uint32_t kept, Nanos time) {
  const Whole& whole = wholes_[tag.shape % analysis::Tag::kShapes];
  const auto delay = static_cast<std::uint64_t>(time - whole.time);
  if (whole.shape != tag.shape || whole.slot != tag.slot || whole.kept != kept || whole.sequence != open_sequence_ ||
      delay > UINT32_MAX || reinterpret_cast<std::uint8_t*>(entry) - free_ < kLongestPatch) {
    return false;
  }
  const std::uint8_t* const bth = frame.data + whole.bth_offset;
  const Tail differs = (wire::load_native<Tail>(frame.data + kept - sizeof(Tail)) ^ whole.tail) & whole.after_bth;
  entry->repeat = {static_cast<std::uint32_t>(delay), wire::load_native<std::uint32_t>(bth + wire::kBthSize - 4),
                   wire::load_native<std::uint16_t>(bth - IndexEntry::kIpIdBeforeBth),
                   wire::load_native<std::uint16_t>(bth - IndexEntry::kChecksumBeforeBth)};
  if ((differs[0] | differs[1]) == 0) {
    entry->head = IndexEntry::head_of(IndexEntry::Kind::kRepeat, whole.number, Priority::kOrdinary);
    return true;
  }
  entry->head = IndexEntry::head_of(IndexEntry::Kind::kPatched, free_ - open_->data, Priority::kOrdinary);
  const std::size_t size = kept - whole.bth_offset - wire::kBthSize;
  std::uint8_t* const patch = free_;
  free_ += sizeof whole.number + size;
  wire::store_native(patch, whole.number);
  for (std::size_t at = 0; at < size; at += 4)
    std::memcpy(patch + sizeof whole.number + at, bth + wire::kBthSize + at, 4);
  return true;
}

void Appender::remember(const IndexEntry* entry, Bytes kept, std::uint32_t shape, Nanos time) {
  const std::size_t after_bth = kept.size() - entry->whole.bth_offset - wire::kBthSize;
  if (after_bth > sizeof(Tail) || after_bth % 4 != 0 || time < 0) return;
  std::array<std::uint8_t, sizeof(Tail)> mask{};
  std::fill(mask.end() - after_bth, mask.end(), 0xff);
  wholes_[shape % analysis::Tag::kShapes] = {wire::load_native<Tail>(kept.last(sizeof(Tail)).data()),
                                             wire::load_native<Tail>(mask.data()),
                                             time,
                                             open_sequence_,
                                             shape,
                                             entry->whole.slot,
                                             static_cast<std::uint32_t>(open_->index_end - 1 - entry),
                                             static_cast<std::uint16_t>(kept.size()),
                                             static_cast<std::uint16_t>(entry->whole.bth_offset)};
  open_->has_repeats.store(true, std::memory_order_relaxed);
}

[[gnu::noinline]] bool Appender::add_any(IndexEntry* entry, const Batch& batch, std::size_t i) {
  constexpr std::size_t kPrefetchDistance = 1024;
  const wire::Frame& frame = batch.frames[i];
  const wire::Packet& packet = batch.packets[i];
  const analysis::Tag& tag = batch.tags[i];
  const Nanos time = frame.time + batch.system_offset;
  Cut::Scratch scratch;
  const Bytes bytes = cut_.kept(frame, packet, tag, scratch);
  const auto kept = static_cast<std::uint32_t>(bytes.size());
  const Priority priority = tag.undecoded ? Priority::kOrdinary : priority_of(frame, packet, tag);
  const bool may_repeat = tag.shape != 0 && priority == Priority::kOrdinary;
  if (may_repeat && add_repeat(entry, frame, tag, kept, time)) return true;

  std::uint8_t* const out = free_;
  const auto size = static_cast<std::ptrdiff_t>(record_overhead(batch.link) + kept);
  if (size > reinterpret_cast<std::uint8_t*>(entry) - out) return false;
  __builtin_prefetch(out + kPrefetchDistance, 1);
  encode_record(batch.link, {bytes.data(), time, kept, frame.wire_length}, out);
  free_ += size;
  entry->head = IndexEntry::head_of(IndexEntry::Kind::kWhole, out - open_->data, priority);
  entry->whole = {tag.slot, tag.bth_offset};
  if (priority != Priority::kOrdinary) open_->has_priorities.store(true, std::memory_order_relaxed);
  if (may_repeat) remember(entry, bytes, tag.shape, time);
  return true;
}

std::size_t Appender::fill_block(const Batch& batch, std::size_t from) {
  constexpr std::size_t kEntriesAhead = 64;
  // Locals, since the compiler must assume that every byte stored may change whatever is behind a pointer.
  const auto [link, frames, packets, tags, system_offset] = batch;
  const Cut cut = cut_;
  const std::uint32_t before = open_->committed.load(std::memory_order_relaxed);
  IndexEntry* entry = open_->index_end - before - 1;

  std::size_t i = from;
  for (; i < frames.size(); ++i) {
    const wire::Frame& frame = frames[i];
    const analysis::Tag& tag = tags[i];
    __builtin_prefetch(entry - kEntriesAhead, 1);
    if (!tag.undecoded || !add_repeat(entry, frame, tag, cut.kept_of_data(frame, tag), frame.time + system_offset)) {
      if (!batch.is_packet(i)) continue;
      if (!add_any(entry, batch, i)) break;
    }
    --entry;
  }

  const auto committed = static_cast<std::uint32_t>(open_->index_end - 1 - entry);
  packets_ += committed - before;
  open_->committed.store(committed, std::memory_order_release);
  return i;
}

std::size_t Appender::drop(const Batch& batch, std::size_t from) {
  for (std::size_t i = from; i < batch.frames.size(); ++i) {
    if (!batch.is_packet(i)) continue;
    ++packets_;
    if (port_state_.has_writer) ++port_state_.dropped;
    if (listener_ != nullptr) listener_->never_stored(batch.tags[i].slot);
  }
  return batch.frames.size();
}

bool Appender::open_block(wire::Link link) {
  release_old_blocks();
  while (!(open_ = pool_.open(port_state_, link, packets_))) {
    if (!held_.empty()) {
      release_oldest();
    } else if (port_state_.live) {
      return false;
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
  open_sequence_ = open_->sequence;
  free_ = open_->data;
  return true;
}

void Appender::close_block() {
  pool_.close(*open_);
  writer_.ring();
  if (listener_ != nullptr) held_.push_back(std::move(open_));
  open_.reset();
}

void Appender::release_old_blocks() {
  while (!held_.empty() && pool_.age(*held_.front()) >= pool_.holdable()) release_oldest();
}

void Appender::release_oldest() {
  listener_->evicting(*held_.front());
  held_.pop_front();
}

const Block* Appender::held_from(std::uint64_t sequence) const {
  if (!held_.empty() && sequence <= held_.back()->sequence) {
    return held_[sequence - std::min(sequence, held_.front()->sequence)].get();
  }
  return open_ && sequence <= open_->sequence ? open_.get() : nullptr;
}

}  // namespace rocesniff::store
