#include "rocesniff/store/recorder/open_incident.h"

#include <algorithm>

namespace rocesniff::store {
namespace {

constexpr Nanos kAfterLastSign = kSecond;
// The tracker tells of a finding that has spread to more connections within a second.
constexpr Nanos kAfterNewConnection = 1500 * kMillisecond;
constexpr Nanos kLongestOpen = 5 * kSecond;
constexpr std::size_t kMostDepth = 4096;

auto same_connection_as(const analysis::ConnectionRef& x) {
  return [&x](const analysis::ConnectionRef& y) { return x.id == y.id && (x.id != 0 || (x.a == y.a && x.b == y.b)); };
}

}  // namespace

OpenIncident::OpenIncident(std::shared_ptr<PendingIncident> pending, const PacketSources& sources, Nanos now)
    : pending_(std::move(pending)),
      sources_(&sources),
      room_before_(pending_->limit - pending_->limit / 4),
      room_after_(pending_->limit / 4),
      opened_(now),
      open_until_(now + kAfterLastSign),
      steady_opened_(steady_now()) {}

bool OpenIncident::covers(const analysis::ConnectionRef& connection) const {
  return std::any_of(pending_->connections.begin(), pending_->connections.end(), same_connection_as(connection));
}

void OpenIncident::cover(const std::vector<analysis::ConnectionRef>& connections, Nanos now) {
  const History& history = sources_->history;
  const std::size_t before = pending_->connections.size();
  std::vector<std::uint32_t> slots;
  for (const analysis::ConnectionRef& each : connections) {
    if (!adopt(each) || each.id == 0) continue;
    for (const auto found : {std::optional(each.slot), history.first_slot(each.a), history.first_slot(each.b)}) {
      const std::uint32_t slot = found.value_or(analysis::Tag::kNoSlot);
      if (slot >= History::kMostSlots || std::count(known_slots_.begin(), known_slots_.end(), slot) > 0) continue;
      known_slots_.push_back(slot);
      slots.push_back(slot);
    }
  }
  if (!slots.empty()) collect(slots);
  if (pending_->connections.size() > before) open_until_ = std::max(open_until_, now + kAfterNewConnection);
}

bool OpenIncident::adopt(const analysis::ConnectionRef& connection) {
  auto& own = pending_->connections;
  const auto known = std::find_if(own.begin(), own.end(), same_connection_as(connection));
  if (known != own.end()) {
    *known = connection;  // It may have been paired since.
    return true;
  }
  if (own.size() == kMostConnections) return false;
  own.push_back(connection);
  copy_handshake(connection);
  return true;
}

void OpenIncident::copy_handshake(analysis::ConnectionRef connection) {
  // A loop is made of all the attempts between the two hosts, and the finding names only those after it was noticed.
  const auto is_loop = [](const analysis::Finding& finding) { return finding.kind == analysis::Kind::kConnectLoop; };
  if (std::any_of(pending_->findings.begin(), pending_->findings.end(), is_loop)) connection.id = 0;
  sources_->handshakes.copy(connection, pending_->packets);
}

void OpenIncident::collect(const std::vector<std::uint32_t>& slots) {
  // A slot takes up to its depth at the last good answer, as much at the end, and a quarter in extras. A quarter of the
  // room is left for connections that come later.
  const std::size_t record_size = sources_->journal.cut().usual_record_size();
  const std::size_t records_each = (room_before_ - room_before_ / 4) / slots.size() / record_size;
  const auto depth = static_cast<std::uint32_t>(std::min(records_each * 4 / 9, kMostDepth));
  const Block* oldest = sources_->journal.held_from(0);
  for (const std::uint32_t slot : slots) {
    const Progress& progress = sources_->history.progress(slot);
    room_before_ -= std::min(depth * 9 / 4, progress.count) * record_size;
    sources_->history.copy(slot, depth, pending_->packets);
    if (oldest != nullptr && progress.released != progress.count) {
      searches_.push_back({slot, progress, depth, depth / 4, oldest->sequence});
    }
  }
}

bool OpenIncident::search(std::uint64_t last_sequence) {
  if (searches_.empty()) return false;
  const auto earlier = [](const JournalSearch& a, const JournalSearch& b) { return a.next_sequence < b.next_sequence; };
  const std::uint64_t next = std::min_element(searches_.begin(), searches_.end(), earlier)->next_sequence;
  if (next > last_sequence) return false;
  if (const Block* block = sources_->journal.held_from(next)) {
    search_block(*block);
    std::erase_if(searches_, [](const JournalSearch& each) { return each.progress.released == each.progress.count; });
  } else {
    searches_.clear();
  }
  return true;
}

void OpenIncident::search_block(const Block& block) {
  SlotFilter filter;
  for (const JournalSearch& each : searches_) filter.add(each.slot);
  const std::uint32_t records = block.committed.load(std::memory_order_relaxed);
  for (std::uint32_t i = 0; i < records; ++i) {
    const IndexEntry& entry = block.entry(i);
    const std::uint32_t slot = block.slot(entry);
    if (!filter.may_hold(slot)) continue;
    for (JournalSearch& each : searches_) {
      Progress& progress = each.progress;
      if (each.slot != slot || each.next_sequence > block.sequence || progress.released == progress.count) continue;
      if (!progress.worth_keeping(progress.released++, each.depth)) {
        if (entry.priority() == Priority::kOrdinary || each.extras == 0) continue;
        --each.extras;
      }
      Block::RecordRoom room;
      pending_->packets.add(block.first_packet + i, block.link, block.record(i, room));
    }
  }
  for (JournalSearch& each : searches_) each.next_sequence = std::max(each.next_sequence, block.sequence + 1);
}

void OpenIncident::add_followed_slots(SlotFilter& filter) const {
  if (room_after_ == 0) return;
  for (const analysis::ConnectionRef& connection : pending_->connections) {
    if (connection.id != 0) filter.add(connection.slot);
  }
}

void OpenIncident::follow(std::uint64_t number, wire::Link link, const wire::Frame& frame, analysis::Tag tag) {
  const auto its = [tag](const analysis::ConnectionRef& own) { return own.id != 0 && own.slot == tag.slot; };
  if (room_after_ == 0 || std::none_of(pending_->connections.begin(), pending_->connections.end(), its)) return;
  if (tag.has(analysis::Tag::kNotable | analysis::Tag::kResent))
    open_until_ = std::max(open_until_, frame.time + kAfterLastSign);
  const std::size_t size = record_overhead(link) + frame.captured;
  std::uint8_t* room = size <= room_after_ ? pending_->packets.add(number, link, size) : nullptr;
  room_after_ = room != nullptr ? room_after_ - size : 0;
  if (room != nullptr) encode_record(link, frame, room);
}

std::shared_ptr<PendingIncident> OpenIncident::take_draft() {
  // A file's incidents are mostly finished sooner than this, and need none.
  constexpr Nanos kDraftAfter = 50 * kMillisecond;
  if (drafted_ || !searches_.empty() || steady_now() < steady_opened_ + kDraftAfter) return nullptr;
  drafted_ = true;
  auto draft = std::make_shared<PendingIncident>(*pending_);
  draft->draft = true;
  return draft;
}

bool OpenIncident::due(Nanos now) const {
  if (!searches_.empty()) return false;
  return now >= std::min(open_until_, opened_ + kLongestOpen) || steady_now() >= steady_opened_ + kLongestOpen;
}

std::shared_ptr<PendingIncident> OpenIncident::finish() {
  while (search()) continue;
  for (const analysis::ConnectionRef& each : pending_->connections) copy_handshake(each);
  return std::move(pending_);
}

}  // namespace rocesniff::store
