#include "rocesniff/store/recorder/contents.h"

#include <algorithm>

#include "rocesniff/store/pcap_output.h"

namespace rocesniff::store {

void Contents::take_journal(std::vector<Pin>& pins, const PortJournalState& port_state, std::uint64_t limit) {
  std::optional<std::uint64_t> newer;
  for (Pin& pin : pins) {
    if (!pin || pin->port_state != &port_state) continue;
    Pin block = std::move(pin);
    if (newer && (block->sequence + 1 != *newer || block->link != link_.value_or(block->link))) limit = 0;
    if (limit == 0) continue;
    newer = block->sequence;
    const std::uint32_t end = block->committed.load(std::memory_order_acquire);
    std::uint32_t first = end;
    std::uint64_t bytes = 0;
    while (first > 0 && bytes + block->record_size(first - 1) <= limit) bytes += block->record_size(--first);
    limit = first > 0 ? 0 : limit - bytes;
    if (first == end) continue;

    if (!link_) journal_.last_time = block->time(end - 1);
    link_ = block->link;
    journal_.first_time = journal_.journal_time = block->time(first);
    journal_.packets += end - first;
    journal_start_ = block->first_packet + first;
    size_ += bytes;
    pieces_.push_back({std::move(block), first, end});
  }
  std::reverse(pieces_.begin(), pieces_.end());
}

void Contents::take_excerpt(const Excerpt& excerpt, const std::vector<Excerpt::Entry>& entries, std::uint64_t limit) {
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (entry->number >= journal_start_ || entry->link != link_.value_or(entry->link)) continue;
    const wire::Frame frame = excerpt.frame(*entry);
    const std::size_t size = record_overhead(entry->link) + frame.captured;
    if (size > limit) break;
    limit -= size;
    size_ += size;
    link_ = entry->link;
    frames_.push_back(frame);
  }
  std::reverse(frames_.begin(), frames_.end());
}

Contents::Span Contents::span() const {
  Span span = journal_;
  if (frames_.empty()) return span;
  if (span.packets == 0) span.last_time = frames_.back().time;
  span.first_time = frames_.front().time;
  span.packets += frames_.size();
  return span;
}

void Contents::write(const std::string& path) {
  PcapOutput file(path, link_.value_or(wire::Link::kEthernet), Content::kOwn);
  for (const wire::Frame& frame : frames_) file.add(frame);
  std::vector<std::uint8_t> room;
  for (Piece& piece : pieces_) {
    while (piece.first < piece.end) {
      const Records records = piece.block->records(piece.first, piece.end, room);
      file.add_records(records.bytes);
      piece.first += records.count;
    }
    piece.block.reset();
  }
  file.finish();
}

}  // namespace rocesniff::store
