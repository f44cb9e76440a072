#include "rocesniff/analysis/runs.h"

#include <algorithm>

namespace rocesniff::analysis {

Runs::Runs(Connections& connections, Tally& tally, const SourceClock& clock)
    : connections_(connections),
      flows_(connections.state().flows),
      tally_(tally),
      clock_(clock),
      of_flow_(flows_.capacity()),
      acks_of_flow_(flows_.capacity()) {
  listed_.reserve(HeaderPredictor::kEntries);
}

std::size_t Runs::begin_period(std::span<const wire::Frame> frames) {
  // A flow's count of messages has 16 bits.
  constexpr std::size_t kMostFramesInPeriod = 32'768;
  const auto within = [this](const wire::Frame& frame) {
    return static_cast<std::uint64_t>(clock_.own_time(frame.time) - period_start_) < kMillisecond;
  };
  if (!within(frames.front()) || frames_in_period_ >= kMostFramesInPeriod) {
    count_all();
    period_start_ = round_down(clock_.own_time(frames.front().time), kMillisecond);
    frames_in_period_ = 0;
  }
  const std::size_t count =
      within(frames.back()) ? frames.size() : std::ranges::find_if_not(frames, within) - frames.begin();
  frames_in_period_ += count;
  return count;
}

void Runs::count(Entry& entry) {
  const std::uint32_t packets = entry.run.packets();
  if (packets == 0) return;
  const std::uint64_t bytes = std::uint64_t{packets} * entry.wire_length;
  const Nanos time = clock_.own_time(entry.run.last_time);
  advance(entry);
  connections_.count_run(entry.slot, entry.packet, packets, bytes, time);
  tally_.add_run(entry.packet, packets, bytes, time);
  last_time_ = std::max(last_time_, time);
  entry.run.first_psn = entry.run.next_psn;
}

void Runs::close_acks(Slot slot) {
  Entry& entry = *std::exchange(acks_of_flow_[slot], nullptr);
  const AckRun acks = std::exchange(entry.acks, {});
  if (acks.packets == 0) return;
  advance_peer_of(flows_.flow(slot));
  const std::uint64_t bytes = std::uint64_t{acks.packets} * entry.wire_length;
  const Nanos time = clock_.own_time(acks.last_time);
  connections_.count_acks(slot, acks, bytes, time);
  tally_.add_run(entry.packet, acks.packets, bytes, time);
  last_time_ = std::max(last_time_, time);
}

void Runs::close(Slot slot) {
  if (acks_of_flow_[slot] != nullptr) close_acks(slot);
  Entry* entry = std::exchange(of_flow_[slot], nullptr);
  if (entry == nullptr) return;
  count(*entry);
  entry->run.next_psn = kNoPsn;
}

// A packet of no known flow may evict another, and a CM message may end one.
void Runs::close_for(const wire::Packet& packet) {
  if (packet.kind != wire::FrameKind::kPacket || listed_.empty()) return;
  const Slot slot = flows_.find({packet.src, packet.dst, packet.dest_qp, segment_of(packet)});
  if (slot == kNoSlot || packet.has(wire::Packet::kMad)) return close_all();
  close(slot);
  if (flows_.flow(slot).paired()) close(flows_.flow(slot).peer);
}

void Runs::close_all() {
  for (Entry* entry : listed_) {
    if (entry->has_run()) close(entry->slot);
    entry->listed = false;
  }
  listed_.clear();
}

void Runs::count_all() {
  const Nanos now = connections_.state().timeline.now;
  std::erase_if(listed_, [this, now](Entry* entry) {
    if (entry->acks.is_open()) close_acks(entry->slot);
    if (entry->run.is_open()) {
      const Flow& flow = flows_.flow(entry->slot);
      const bool goes_on = entry->run.packets() > 0 && now < flow.review_at &&
                           entry->tag.slot == flow.connection_slot && connections_.may_run(entry->slot, entry->packet);
      if (goes_on) count(*entry);
      if (!goes_on) close(entry->slot);
    }
    entry->listed = entry->run.is_open();
    return !entry->listed;
  });
}

}  // namespace rocesniff::analysis
