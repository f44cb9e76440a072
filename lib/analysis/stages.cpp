#include "rocesniff/analysis/stages.h"

#include <algorithm>

namespace rocesniff::analysis {
namespace {

constexpr std::size_t kChunk = 512;
constexpr std::size_t kCacheLine = 64;
// How many packets ahead a frame or a flow is fetched, and the peer that a response will need.
constexpr std::size_t kFrameLead = 40;
constexpr std::size_t kLead = 16;
constexpr std::size_t kPeerLead = 6;
// A table this small stays in the cache by itself.
constexpr std::size_t kFlowsInCache = 1024;
// Beyond this, flows crowd each other out of the predictor.
constexpr std::size_t kMostPredictedFlows = 4096;
constexpr Nanos kRulesTick = 250 * kMillisecond;
// A flow that has sent fewer is no burden, and may be the one that fails to get going.
constexpr std::uint64_t kBulkPackets = 256;

// Only its headers are read. `last` is a guess at where they end, which is often in the first cache line.
[[gnu::always_inline]] inline void prefetch_frame(const wire::Frame& frame, std::size_t last) {
  // Into the second level, which can wait for many more lines at once.
  __builtin_prefetch(frame.data, 0, 1);
  __builtin_prefetch(frame.data + last, 0, 1);
}

bool is_plain_ack(const wire::Frame& ack, std::uint32_t bth_offset) {
  const std::uint32_t aeth = bth_offset + wire::kBthSize;
  return ack.captured > aeth && wire::is_ack(ack.data[aeth]);
}

}  // namespace

Tracker::Stages::Stages(Settings initial, std::shared_ptr<Budget> shared, Keep keep)
    : settings(std::move(initial)),
      budget(std::move(shared)),
      connections(*budget, keep == Keep::kEnded),
      commands(connections.state()),
      findings(settings, *budget, flows(), timeline()),
      series(flows(), timeline(), *budget),
      peers(flows(), timeline()),
      follows_file_(keep == Keep::kEnded),
      rules_(make_rules({settings, timeline(), flows(), capture, findings})) {
  for (Listener* listener : std::initializer_list<Listener*>{&capture, &commands, &findings, &series, &peers})
    listeners().add(*listener);
  for (const std::unique_ptr<Rule>& rule : rules_) listeners().add(*rule);
  apply_settings();
  ++budget->trackers;
}

void Tracker::Stages::apply_settings() {
  connections.state().timers = {
      static_cast<Nanos>(settings.thresholds.timeout_silence), static_cast<Nanos>(settings.thresholds.nak_patience),
      static_cast<Nanos>(settings.thresholds.storage_slow), static_cast<Nanos>(settings.thresholds.storage_stall)};
}

Nanos Tracker::Stages::own_time(Nanos source_time) {
  source_time = SourceClock::within_limits(source_time);
  if (!clock.is_set) clock = {std::max(source_time + system_offset, timeline().restart_time + 1) - source_time, true};
  to_system = system_offset - clock.shift;
  return clock.own_time(source_time);
}

bool Tracker::Stages::can_predict() { return flows().size() <= kMostPredictedFlows; }

void Tracker::Stages::begin_batch(std::span<const wire::Frame> frames) {
  const Nanos start = own_time(frames.front().time);
  if (!std::exchange(blind, false) && !timeline().thinned) return;
  close_runs();
  timeline().blind_batch_start = start;
  timeline().blind_batch_end = own_time(frames.back().time);
  const CaptureGap gap{.from = std::min(last_frame_time_.value_or(start), start), .to = timeline().blind_batch_end};
  listeners().emit(&Listener::on_capture_gap, std::nullopt, gap);
}

void Tracker::Stages::end_chunk(std::size_t frames) {
  last_frame_time_ = timeline().now;
  connections.sweep().after_packets(frames);
  tick_rules();
}

void Tracker::Stages::tick_rules() {
  if (std::abs(timeline().now - tick_time_) < kRulesTick) return;
  tick_time_ = timeline().now;
  listeners().emit(&Listener::on_tick, false);
  findings.age();
}

// ---- One decoded packet

[[gnu::always_inline]] inline bool Tracker::Stages::follow_expected(Slot slot, std::uint32_t hash,
                                                                    const wire::Frame& frame,
                                                                    const wire::Packet& packet,
                                                                    const wire::OpcodeInfo& info, Tag& tag) {
  const std::uint32_t segment = segment_of(packet);
  if (slot == kNoSlot || packet.kind != wire::FrameKind::kPacket ||
      !connections.follow_predicted(slot, segment, frame, packet, info))
    return false;
  last_time_ = timeline().now;
  duplicates_.remember(packet, hash, segment, timeline().now);
  tally_.add_packet(frame, packet, timeline().now);
  tag = {flows().flow(slot).connection_slot};
  if (info.operation != wire::Operation::kAck && storage_wants(tag, packet)) [[unlikely]]
    commands.on_packet(tag.slot, frame, packet);
  return true;
}

[[gnu::noinline]] Tag Tracker::Stages::follow_any(std::uint32_t hash, const wire::Frame& frame,
                                                  const wire::Packet& packet) {
  if (packet.kind != wire::FrameKind::kPacket) {
    tally_.add_other(packet);
    connections.follow_other(frame, packet);
    return {};
  }
  last_time_ = timeline().now;
  if (first_time_ == kNever) first_time_ = last_time_;
  const Sighting sighting = duplicates_.look_up(packet, hash, segment_of(packet), timeline().now);
  const Connections::Outcome outcome = connections.follow(frame, packet, sighting);
  tally_.add_packet(frame, packet, timeline().now, outcome.copy, !outcome.copy || !sighting.was_marked);
  if (!outcome.copy && !outcome.tag.has(Tag::kResent) && storage_wants(outcome.tag, packet))
    commands.on_packet(outcome.tag.slot, frame, packet);
  if (!outcome.copy && Connections::is_followed_as_dc(frame, packet) && wire::opcode_info(packet.opcode).is_request())
    series.add_dc_request(frame, packet, outcome.tag.has(Tag::kResent));
  return outcome.tag;
}

// ---- Decoded batches

void Tracker::Stages::consume(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets,
                              std::span<Tag> tags) {
  close_runs();
  begin_batch(frames);
  std::array<Tag, kChunk> unwanted;
  for (std::size_t at = 0; at < frames.size(); at += kChunk) {
    const std::size_t count = std::min(kChunk, frames.size() - at);
    const auto follow = flows().size() <= kFlowsInCache ? &Stages::follow_chunk<false> : &Stages::follow_chunk<true>;
    (this->*follow)(&frames[at], &packets[at], count, tags.empty() ? unwanted.data() : &tags[at]);
    end_chunk(count);
  }
}

// With a large table every step would wait for memory, so each is taken for many packets before the next: the index,
// then the flows, then their peers. A slot that was looked up ahead is only a guess, which the packet path checks.
template <bool Prefetch>
void Tracker::Stages::follow_chunk(const wire::Frame* frames, const wire::Packet* packets, std::size_t count,
                                   Tag* tags) {
  std::array<std::uint32_t, kChunk> hashes;
  std::array<Slot, kChunk> slots;
  for (std::size_t i = 0; i < count; ++i) {
    hashes[i] = hash_flow(packets[i].src, packets[i].dst, packets[i].dest_qp);
    if (Prefetch) flows().prefetch_index(hashes[i]);
    // Another core may have decoded it, or a batch of long frames pushed it out of the cache.
    if (packets[i].has(wire::Packet::kHasReth)) prefetch_frame(frames[i], packets[i].payload_offset - 1);
  }
  for (std::size_t i = 0; i < count; ++i) {
    slots[i] = flows().guess(hashes[i]);
    if (Prefetch && i < kLead) prefetch_flow(slots[i], packets[i]);
  }
  const SourceClock own_clock = clock;
  for (std::size_t i = 0; i < count; ++i) {
    if (Prefetch && i + kLead < count) prefetch_flow(slots[i + kLead], packets[i + kLead]);
    if (Prefetch && i + kPeerLead < count) prefetch_peer(slots[i + kPeerLead], packets[i + kPeerLead]);
    ++timeline().frame;
    timeline().now = own_clock.own_time(frames[i].time);
    if (!follow_expected(slots[i], hashes[i], frames[i], packets[i], wire::opcode_info(packets[i].opcode), tags[i]))
        [[unlikely]]
      tags[i] = follow_any(hashes[i], frames[i], packets[i]);
  }
}

inline void Tracker::Stages::prefetch_flow(Slot slot, const wire::Packet& packet) {
  if (slot == kNoSlot) return;
  const Flow& flow = flows().flow(slot);
  __builtin_prefetch(&flow.key, 1);
  __builtin_prefetch(&flow.last_time, 1);
  if (wire::opcode_info(packet.opcode).is_response()) __builtin_prefetch(&flow.response_time, 1);
}

inline void Tracker::Stages::prefetch_peer(Slot slot, const wire::Packet& packet) {
  if (slot == kNoSlot || !wire::opcode_info(packet.opcode).is_response() || !flows().flow(slot).paired()) return;
  __builtin_prefetch(&flows().flow(flows().flow(slot).peer).last_time, 1);
}

// ---- Batches that are not decoded

std::size_t Tracker::Stages::predict(std::span<const wire::Frame> frames, const Decode& decode, wire::Packet* packets,
                                     Tag* tags, wire::Frame* evidence) {
  if (evidence != nullptr && !can_predict()) return decode_and_sift(frames, decode, packets, tags, evidence);
  begin_batch(frames);
  std::size_t kept = 0;
  for (std::size_t at = 0, count = 0; at < frames.size(); at += count) {
    count = runs_.begin_period(frames.subspan(at, std::min(kChunk, frames.size() - at)));
    kept += evidence == nullptr
                ? predict_chunk<false>(&frames[at], count, decode, packets + kept, tags + kept, nullptr)
                : predict_chunk<true>(&frames[at], count, decode, packets + kept, tags + kept, evidence + kept);
    end_chunk(count);
  }
  return kept;
}

// With too many flows to predict, only the journal's work can be saved.
std::size_t Tracker::Stages::decode_and_sift(std::span<const wire::Frame> frames, const Decode& decode,
                                             wire::Packet* packets, Tag* tags, wire::Frame* evidence) {
  decode(frames, {packets, frames.size()});
  consume(frames, {packets, frames.size()}, {tags, frames.size()});
  std::size_t kept = 0;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const Slot slot = tags[i].slot;
    const bool data =
        tags[i].flags == 0 && slot != kNoSlot && packets[i].payload_length > 0 && !packets[i].has(wire::Packet::kMad);
    if (data && is_bulk(slot) && !is_evidence(flows().flow(slot), packets[i])) continue;
    evidence[kept] = frames[i];
    packets[kept] = packets[i];
    tags[kept++] = tags[i];
  }
  return kept;
}

template <bool EvidenceOnly>
std::size_t Tracker::Stages::predict_chunk(const wire::Frame* frames, std::size_t count, const Decode& decode,
                                           wire::Packet* packets, Tag* tags, wire::Frame* evidence) {
  const wire::Frame* const end = frames + count;
  std::size_t last_read = last_read_;
  for (const wire::Frame& frame : std::span(frames, std::min(kFrameLead, count))) prefetch_frame(frame, last_read);
  const std::uint64_t first_frame = timeline().frame + 1;
  const Nanos end_time = clock.own_time(end[-1].time);
  const std::size_t step = to_prefetch.size() >= count * kCacheLine ? kCacheLine : 0;
  const std::uint8_t* line = std::exchange(to_prefetch, to_prefetch.subspan(count * step)).data();
  Tag* tag = tags;
  for (const wire::Frame* frame = frames; frame != end; ++frame, line += step) {
    __builtin_prefetch(line, 0, 1);
    if (end - frame > static_cast<std::ptrdiff_t>(kFrameLead)) prefetch_frame(frame[kFrameLead], last_read);
    const Probe probe = predictor_.probe(*frame);
    Entry* const entry = probe.match;
    // A frame that was captured whole has an ICRC to check, unless the port has no time for that.
    if (entry != nullptr && entry->run.continues_with(probe.psn_word) &&
        (EvidenceOnly || frame->captured == entry->slice)) [[likely]] {
      entry->run.add(probe.psn_word, frame->time);
      last_read = (EvidenceOnly ? probe.bth_offset + wire::kBthSize : entry->tag.payload_offset) - 1;
      if (EvidenceOnly) continue;
      if (follows_file_) remember_in_run(*entry, *frame);
      *tag++ = entry->tag;
      if (!entry->starts_message) continue;
      const std::uint8_t* after_bth = frame->data + probe.bth_offset + wire::kBthSize;
      const std::uint32_t psn = probe.psn_word & wire::kPsnMask;
      // What else is in flight matters only to a READ or an atomic, and they are in no run.
      connections.state().requests.add(entry->slot, psn, psn, entry->packet,
                                       entry->packet.has(wire::Packet::kHasReth) ? after_bth : nullptr);
      continue;
    }
    if (EvidenceOnly && entry != nullptr && entry->acks.continues_with(probe.psn_word) &&
        is_plain_ack(*frame, probe.bth_offset)) {
      entry->acks.add(probe.psn_word, frame->time);
      continue;
    }
    timeline().frame = first_frame + (frame - frames);
    timeline().now = clock.own_time(frame->time);
    wire::Packet& packet = packets[tag - tags];
    const bool keep = entry == nullptr ? follow_decoded(*frame, decode, packet, *tag)
                      : entry->packet.opcode == wire::op::kAck
                          ? follow_ack<EvidenceOnly>(*entry, *frame, decode, packet, *tag)
                          : follow_known<EvidenceOnly>(*entry, *frame, decode, packet, *tag);
    if (EvidenceOnly && !keep) continue;
    if (EvidenceOnly) evidence[tag - tags] = *frame;
    ++tag;
  }
  timeline().frame = first_frame + count - 1;
  timeline().now = end_time;
  last_read_ = last_read;
  return tag - tags;
}

template <bool EvidenceOnly>
[[gnu::noinline]] bool Tracker::Stages::follow_known(Entry& entry, const wire::Frame& frame, const Decode& decode,
                                                     wire::Packet& packet, Tag& tag) {
  if (!predictor_.predict(entry, frame, !EvidenceOnly, packet)) return follow_decoded(frame, decode, packet, tag);
  runs_.prepare_for(entry.slot, packet);
  if (!follow_expected(entry.slot, entry.flow_hash, frame, packet, wire::opcode_info(packet.opcode), tag)) [[unlikely]]
    return follow_decoded(frame, decode, packet, tag);
  run_on(entry, frame, packet, tag);
  return !EvidenceOnly || is_evidence(flows().flow(entry.slot), packet);
}

// The commonest of them, for which the compiler can leave most steps out.
template <bool EvidenceOnly>
[[gnu::noinline]] bool Tracker::Stages::follow_ack(Entry& entry, const wire::Frame& frame, const Decode& decode,
                                                   wire::Packet& packet, Tag& tag) {
  constexpr wire::OpcodeInfo kInfo = wire::opcode_info(wire::op::kAck);
  if (!predictor_.predict(entry, frame, !EvidenceOnly, packet)) return follow_decoded(frame, decode, packet, tag);
  runs_.prepare_for(entry.slot, packet);
  const Latency& latency = flows().flow(entry.slot).latency;
  const auto samples = latency.samples;
  if (!follow_expected(entry.slot, entry.flow_hash, frame, packet, kInfo, tag)) [[unlikely]]
    return follow_decoded(frame, decode, packet, tag);
  tag.shape = entry.tag.shape;
  tag.bth_offset = entry.tag.bth_offset;
  if (EvidenceOnly && latency.samples != samples && connections.may_run_acks(entry.slot, packet))
    runs_.open_acks(entry, packet);
  return true;
}

[[gnu::noinline]] bool Tracker::Stages::follow_decoded(const wire::Frame& frame, const Decode& decode,
                                                       wire::Packet& packet, Tag& tag) {
  const Probe probe = predictor_.probe(frame);
  decode({&frame, 1}, {&packet, 1});
  const std::uint32_t hash = hash_flow(packet.src, packet.dst, packet.dest_qp);
  const Slot slot = flows().guess(hash);
  if (slot != kNoSlot) runs_.prepare_for(slot, packet);
  if (!follow_expected(slot, hash, frame, packet, wire::opcode_info(packet.opcode), tag)) {
    runs_.close_for(packet);
    // What was learnt of this flow, such as its slot or its direction, may be out of date.
    if (probe.match != nullptr && !probe.match->has_run()) probe.match->wire_length = 0;
    tag = follow_any(hash, frame, packet);
    return true;
  }
  if (!is_bulk(slot) || !HeaderPredictor::can_learn(probe, packet)) {
    close_run_of_storage(slot, packet);
    return true;
  }
  Entry& entry = predictor_.place_for(probe);
  // An ACK comes here if its ICRC could not be told from the last one's.
  if (&entry != probe.match || entry.slot != slot || packet.opcode == wire::op::kAck) {
    if (entry.has_run()) runs_.close(entry.slot);
    predictor_.learn(entry, frame, packet, slot, hash);
  }
  run_on(entry, frame, packet, tag);
  return true;
}

[[gnu::noinline]] void Tracker::Stages::remember_in_run(const Entry& entry, const wire::Frame& frame) {
  wire::Packet packet;
  if (predictor_.predict(entry, frame, false, packet))
    duplicates_.remember(packet, entry.flow_hash, segment_of(packet), clock.own_time(frame.time));
}

// After an expected packet that is like the entry's.
inline void Tracker::Stages::run_on(Entry& entry, const wire::Frame& frame, const wire::Packet& packet, Tag& tag) {
  tag.shape = entry.tag.shape;
  tag.bth_offset = entry.tag.bth_offset;
  if (close_run_of_storage(entry.slot, packet) || !connections.may_run(entry.slot, packet)) return;
  if (follows_file_ && flows().flow(entry.slot).congested) return;
  if (packet.has(wire::Packet::kCut) && frame.captured >= packet.payload_offset) entry.slice = frame.captured;
  runs_.open(entry, packet);
}

// The packet may have shown the connection to be storage, whose data is then looked at too.
inline bool Tracker::Stages::close_run_of_storage(Slot slot, const wire::Packet& packet) {
  const Flow& flow = flows().flow(slot);
  if (!storage_wants({flow.connection_slot}, packet)) return false;
  if (flow.paired()) runs_.close(flow.peer);
  return true;
}

bool Tracker::Stages::is_bulk(Slot slot) {
  const Flow& flow = flows().flow(slot);
  return flow.packets + (flow.paired() ? flows().flow(flow.peer).packets : 0) >= kBulkPackets;
}

// Of a packet that its flow was expecting. A storage connection's SENDs are its commands and completions.
inline bool Tracker::Stages::is_evidence(const Flow& flow, const wire::Packet& packet) {
  const wire::Operation operation = wire::opcode_info(packet.opcode).operation;
  return flow.recovering || packet.has(wire::Packet::kCongested) || operation == wire::Operation::kReadRequest ||
         (operation == wire::Operation::kSend && storage_wants({flow.connection_slot}, packet));
}

// ---- Results

void Tracker::Stages::write_totals(Totals& totals) {
  close_runs();
  static_cast<TransportCounts&>(totals) = connections.state().counts;
  tally_.write_to(totals, timeline().now);
  findings.write_to(totals);
  totals.frames = timeline().frame;
  const storage::CommandTracker& storage = connections.state().storage;
  totals.storage_targets.assign(storage.targets().begin(), storage.targets().end());
  totals.storage_not_judged = storage.not_judged();
  totals.flows = flows().size();
  totals.blind_spells = blind_spells;
  totals.first_time = first_time_ != kNever ? first_time_ + to_system : 0;
  totals.last_time = first_time_ != kNever ? std::max(last_time_, runs_.last_time()) + to_system : 0;
}

Connection Tracker::Stages::in_system_time(Connection connection) const {
  connection.first_time += to_system;
  connection.last_time += to_system;
  if (connection.last_ack_time != 0) connection.last_ack_time += to_system;
  return connection;
}

}  // namespace rocesniff::analysis
