#include "rocesniff/store/journal/appender.h"

#include <chrono>
#include <thread>

#include "rocesniff/wire/mad.h"

namespace rocesniff::store {
namespace {

// Headers are 54 to 94 bytes long. Three overlapping moves copy any of those with no call and no branch to mispredict.
inline void copy_headers(std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  constexpr std::size_t kMove = 32;
  if (size - kMove > 2 * kMove) {
    std::memcpy(to, from, size);
    return;
  }
  const std::size_t last = size - kMove;
  std::memcpy(to, from, kMove);
  std::memcpy(to + last / 2, from + last / 2, kMove);
  std::memcpy(to + last, from + last, kMove);
}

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
  const bool erf = batch.link == wire::Link::kInfiniBand;
  release_old_blocks();
  if (open_ && open_->link != batch.link && !batch.frames.empty()) close_block();
  for (std::size_t next = 0; next < batch.frames.size();) {
    if (!open_ && !open_block(batch.link)) {
      next = drop(batch, next);
      continue;
    }
    next = erf ? fill_block<true>(batch, next) : fill_block<false>(batch, next);
    if (next < batch.frames.size()) close_block();
  }
}

template <bool kErf>
std::size_t Appender::fill_block(const Batch& batch, std::size_t from) {
  constexpr std::size_t kOverhead = record_overhead(kErf ? wire::Link::kInfiniBand : wire::Link::kEthernet);
  constexpr std::size_t kPrefetchDistance = 1024;
  // Locals, since the compiler must assume that every byte stored may change whatever is behind a pointer.
  const auto [link, frames, packets, tags, system_offset] = batch;
  const Cut cut = cut_;
  std::uint8_t* const start = open_->data;
  const std::uint32_t before = open_->committed.load(std::memory_order_relaxed);
  std::uint8_t* out = start + open_->records(0, before).bytes.size();
  IndexEntry* entry = open_->index_end - before;
  std::uint64_t second = 0;
  Cut::Scratch scratch;

  std::size_t i = from;
  for (; i < frames.size(); ++i) {
    const wire::Packet& packet = packets[i];
    if (packet.kind != wire::FrameKind::kPacket) continue;
    const wire::Frame& frame = frames[i];
    const Bytes bytes = cut.kept(frame, packet, scratch);
    const auto kept = static_cast<std::uint32_t>(bytes.size());
    const std::size_t size = kOverhead + kept;
    if (size + sizeof *entry > static_cast<std::size_t>(reinterpret_cast<std::uint8_t*>(entry) - out)) break;

    const Nanos time = frame.time + system_offset;
    __builtin_prefetch(out + kPrefetchDistance, 1);
    if constexpr (kErf) {
      encode_record(link, {bytes.data(), time, kept, frame.wire_length}, out);
    } else {
      std::uint64_t fraction = time - second * kSecond;
      if (fraction >= kSecond) [[unlikely]] {
        second = std::max<Nanos>(time, 0) / kSecond;
        fraction = std::max<Nanos>(time, 0) % kSecond;
      }
      const RecordHeader header{static_cast<std::uint32_t>(second), static_cast<std::uint32_t>(fraction), kept,
                                std::max(frame.wire_length, kept)};
      std::memcpy(out, &header, sizeof header);
      copy_headers(out + sizeof header, bytes.data(), kept);
    }
    out += size;
    *--entry = IndexEntry::make(tags[i].slot, out - start, priority_of(frame, packet, tags[i]));
  }

  const auto committed = static_cast<std::uint32_t>(open_->index_end - entry);
  packets_ += committed - before;
  open_->committed.store(committed, std::memory_order_release);
  return i;
}

std::size_t Appender::drop(const Batch& batch, std::size_t from) {
  for (std::size_t i = from; i < batch.frames.size(); ++i) {
    if (batch.packets[i].kind != wire::FrameKind::kPacket) continue;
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
