#include "rocesniff/analysis/tracker.h"

#include <algorithm>

#include "rocesniff/analysis/duplicates/duplicate_filter.h"
#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/analysis/series.h"
#include "rocesniff/analysis/tally.h"
#include "rocesniff/analysis/transport/connections.h"
#include "rocesniff/analysis/transport/describe.h"
#include "rocesniff/analysis/transport/storage_commands.h"

namespace rocesniff::analysis {
namespace {

constexpr std::size_t kChunk = 256;
// How many packets ahead a flow is fetched, and the peer that a response will need.
constexpr std::size_t kFlowLead = 16;
constexpr std::size_t kPeerLead = 6;
// A table this small stays in the cache by itself.
constexpr std::size_t kFlowsInCache = 1024;
constexpr Nanos kRulesTick = 250 * kMillisecond;

Nanos within_limits(Nanos source_time) { return std::clamp(source_time, -kTimeLimit / 2, kTimeLimit); }

}  // namespace

// Joins the three stages, and keeps their clock.
class Tracker::Stages {
 public:
  Stages(Settings initial, std::shared_ptr<Budget> shared, Keep keep)
      : settings(std::move(initial)),
        budget(std::move(shared)),
        connections(*budget, keep == Keep::kEnded),
        commands(connections.state()),
        findings(settings, *budget, flows(), timeline()),
        series(flows(), timeline(), *budget),
        peers(flows(), timeline()),
        rules_(make_rules({settings, timeline(), flows(), capture, findings})) {
    for (Listener* listener : std::initializer_list<Listener*>{&capture, &commands, &findings, &series, &peers})
      listeners().add(*listener);
    for (const std::unique_ptr<Rule>& rule : rules_) listeners().add(*rule);
    apply_settings();
    ++budget->trackers;
  }
  ~Stages() { --budget->trackers; }

  Timeline& timeline() { return connections.state().timeline; }
  const FlowTable& flows() { return connections.state().flows; }
  Listeners& listeners() { return connections.state().listeners; }

  void apply_settings() {
    connections.state().timers = {
        static_cast<Nanos>(settings.thresholds.timeout_silence), static_cast<Nanos>(settings.thresholds.nak_patience),
        static_cast<Nanos>(settings.thresholds.storage_slow), static_cast<Nanos>(settings.thresholds.storage_stall)};
  }

  // The tracker's clock is the source's, set once to system time, so that it runs on across sources.
  Nanos own_time(Nanos source_time) {
    source_time = within_limits(source_time);
    if (!shift) shift = std::max(source_time + system_offset, timeline().restart_time + 1) - source_time;
    to_system = system_offset - *shift;
    return source_time + *shift;
  }

  void consume(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets, std::span<Tag> tags) {
    const Nanos start = own_time(frames.front().time);
    if (std::exchange(blind, false) || timeline().thinned) {
      timeline().blind_batch_start = start;
      timeline().blind_batch_end = own_time(frames.back().time);
      const CaptureGap gap{.from = std::min(last_frame_time_.value_or(start), start), .to = timeline().blind_batch_end};
      listeners().emit(&Listener::on_capture_gap, std::nullopt, gap);
    }
    std::array<Tag, kChunk> unwanted;
    for (std::size_t at = 0; at < frames.size(); at += kChunk) {
      const std::size_t count = std::min(kChunk, frames.size() - at);
      const auto follow = flows().size() > kFlowsInCache ? &Stages::follow_chunk<true> : &Stages::follow_chunk<false>;
      (this->*follow)(&frames[at], &packets[at], count, tags.empty() ? unwanted.data() : &tags[at]);
      connections.sweep().after_packets(count);
      tick_rules();
    }
    last_frame_time_ = timeline().now;

    const auto is_packet = [](const wire::Packet& packet) { return packet.kind == wire::FrameKind::kPacket; };
    const auto last = std::find_if(packets.rbegin(), packets.rend(), is_packet);
    if (last == packets.rend()) return;
    last_time_ = own_time(frames[packets.rend() - last - 1].time);
    if (!first_time_)
      first_time_ = own_time(frames[std::find_if(packets.begin(), packets.end(), is_packet) - packets.begin()].time);
  }

  void tick_rules() {
    if (std::abs(timeline().now - tick_time_) < kRulesTick) return;
    tick_time_ = timeline().now;
    listeners().emit(&Listener::on_tick, false);
    findings.age();
  }

  void write_totals(Totals& totals) {
    const TransportCounts& counts = connections.state().counts;
    tally_.write_to(totals, timeline().now);
    findings.write_to(totals);
    totals.frames = timeline().frame;
    totals.payload_bytes = counts.payload_bytes;
    totals.messages = counts.messages;
    totals.resent = counts.resent;
    totals.seq_naks = counts.seq_naks;
    totals.rnr_naks = counts.rnr_naks;
    totals.fatal_naks = counts.fatal_naks;
    totals.timeouts = counts.timeouts;
    totals.duplicates = counts.duplicates;
    totals.uncaptured = counts.uncaptured;
    totals.not_judged = counts.not_judged;
    totals.ack_latency = counts.ack_latency;
    totals.ce_to_cnp = counts.ce_to_cnp;
    const storage::Follower& storage = connections.state().storage;
    totals.storage_targets.assign(storage.targets().begin(), storage.targets().end());
    totals.storage_not_judged = storage.not_judged();
    totals.flows = flows().size();
    totals.evictions = counts.evictions;
    totals.untracked_packets = counts.untracked_packets;
    totals.blind_spells = blind_spells;
    totals.first_time = first_time_ ? *first_time_ + to_system : 0;
    totals.last_time = first_time_ ? last_time_ + to_system : 0;
  }

  Connection in_system_time(Connection connection) const {
    connection.first_time += to_system;
    connection.last_time += to_system;
    if (connection.last_ack_time != 0) connection.last_ack_time += to_system;
    return connection;
  }

  Settings settings;
  std::shared_ptr<Budget> budget;
  Connections connections;
  StorageCommands commands;
  CaptureQuality capture;
  FindingAggregator findings;
  SeriesTable series;
  PeerLatencies peers;
  std::optional<Nanos> shift;
  Nanos system_offset = 0;
  Nanos to_system = 0;
  bool blind = false;
  std::uint64_t blind_spells = 0;

 private:
  // With a large table every step would wait for memory, so each is taken for many packets before the next: the index,
  // then the flows, then their peers. A slot that was looked up ahead is only a guess, which the packet path checks.
  template <bool Prefetch>
  void follow_chunk(const wire::Frame* frames, const wire::Packet* packets, std::size_t count, Tag* tags) {
    std::array<std::uint32_t, kChunk> hashes;
    std::array<Slot, kChunk> slots;
    for (std::size_t i = 0; i < count; ++i) {
      hashes[i] = hash_flow(packets[i].src, packets[i].dst, packets[i].dest_qp);
      if (Prefetch) flows().prefetch_index(hashes[i]);
    }
    for (std::size_t i = 0; i < count; ++i) {
      slots[i] = flows().guess(hashes[i]);
      if (Prefetch && i < kFlowLead) prefetch_flow(slots[i], packets[i]);
    }
    const Nanos own_shift = *shift;
    for (std::size_t i = 0; i < count; ++i) {
      if (Prefetch && i + kFlowLead < count) prefetch_flow(slots[i + kFlowLead], packets[i + kFlowLead]);
      if (Prefetch && i + kPeerLead < count) prefetch_peer(slots[i + kPeerLead], packets[i + kPeerLead]);
      ++timeline().frame;
      timeline().now = within_limits(frames[i].time) + own_shift;
      if (!follow_predicted(slots[i], hashes[i], frames[i], packets[i], tags[i])) [[unlikely]]
        tags[i] = follow_any(hashes[i], frames[i], packets[i]);
    }
  }

  [[gnu::always_inline]] bool follow_predicted(Slot slot, std::uint32_t hash, const wire::Frame& frame,
                                               const wire::Packet& packet, Tag& tag) {
    const std::uint32_t segment = segment_of(packet);
    if (slot == kNoSlot || packet.kind != wire::FrameKind::kPacket ||
        !connections.follow_predicted(slot, segment, frame, packet))
      return false;
    duplicates_.remember(packet, hash, segment, timeline().now);
    tally_.add_packet(frame, packet, timeline().now);
    tag = {flows().flow(slot).connection_slot};
    follow_storage(tag, frame, packet);
    return true;
  }

  [[gnu::noinline]] Tag follow_any(std::uint32_t hash, const wire::Frame& frame, const wire::Packet& packet) {
    if (packet.kind != wire::FrameKind::kPacket) {
      tally_.add_other(packet);
      connections.follow_other(frame, packet);
      return {};
    }
    const Sighting sighting = duplicates_.look_up(packet, hash, segment_of(packet), timeline().now);
    const Connections::Outcome outcome = connections.follow(frame, packet, sighting);
    tally_.add_packet(frame, packet, timeline().now, outcome.copy, !outcome.copy || !sighting.was_marked);
    if (!outcome.copy && !outcome.tag.has(Tag::kResent)) follow_storage(outcome.tag, frame, packet);
    return outcome.tag;
  }

  [[gnu::always_inline]] void follow_storage(const Tag& tag, const wire::Frame& frame, const wire::Packet& packet) {
    if (connections.state().storage.wants(tag.slot, packet.opcode)) [[unlikely]]
      commands.on_packet(tag.slot, frame, packet);
  }

  void prefetch_flow(Slot slot, const wire::Packet& packet) {
    if (slot == kNoSlot) return;
    const Flow& flow = flows().flow(slot);
    __builtin_prefetch(&flow.key, 1);
    __builtin_prefetch(&flow.last_time, 1);
    if (wire::opcode_info(packet.opcode).is_response()) __builtin_prefetch(&flow.response_time, 1);
  }

  void prefetch_peer(Slot slot, const wire::Packet& packet) {
    if (slot == kNoSlot || !wire::opcode_info(packet.opcode).is_response() || !flows().flow(slot).paired()) return;
    __builtin_prefetch(&flows().flow(flows().flow(slot).peer).last_time, 1);
  }

  DuplicateFilter duplicates_;
  Tally tally_;
  std::vector<std::unique_ptr<Rule>> rules_;
  Nanos tick_time_ = kNever;
  std::optional<Nanos> last_frame_time_;
  std::optional<Nanos> first_time_;
  Nanos last_time_ = 0;
};

Tracker::Tracker(Settings settings, std::shared_ptr<Budget> budget, Keep keep)
    : stages_(std::make_unique<Stages>(std::move(settings), std::move(budget), keep)) {}
Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

void Tracker::consume(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets, std::span<Tag> tags) {
  if (!frames.empty()) stages_->consume(frames, packets, tags);
}

void Tracker::blind() {
  if (!std::exchange(stages_->blind, true)) ++stages_->blind_spells;
}

void Tracker::set_thinned(bool thinned) {
  Timeline& timeline = stages_->timeline();
  // What is missing so far is judged by the rule under which it went missing.
  if (thinned != timeline.thinned) stages_->blind = true;
  if (!thinned && timeline.thinned) {
    finish();
    timeline.restart_time = timeline.now;
  }
  timeline.thinned = thinned;
}

void Tracker::restart() {
  if (!stages_->shift) return;
  stages_->timeline().restart_time = stages_->timeline().now;
  stages_->connections.state().storage.missed_anywhere();
  stages_->shift.reset();
  stages_->blind = true;
}

void Tracker::tick(Nanos now) {
  Timeline& timeline = stages_->timeline();
  if (timeline.frame == 0) return;
  timeline.now = std::max(timeline.now, stages_->own_time(now));
  stages_->connections.tick();
  stages_->tick_rules();
}

void Tracker::finish() {
  stages_->connections.finish();
  stages_->listeners().emit(&Listener::on_tick, true);
  stages_->findings.queue_changed();
}

void Tracker::set_system_offset(Nanos offset) {
  stages_->system_offset = offset;
  if (stages_->shift) stages_->to_system = offset - *stages_->shift;
}

void Tracker::observe_storage(storage::Observer observer) { stages_->commands.observer = std::move(observer); }

void Tracker::set_settings(Settings settings) {
  stages_->settings = std::move(settings);
  stages_->apply_settings();
  stages_->findings.age();
}

void Tracker::set_host_qps(std::vector<HostQp> qps) { stages_->connections.set_host_qps(std::move(qps)); }

void Tracker::set_coverage(std::optional<double> rx, std::optional<double> tx) {
  stages_->capture.set_coverage(rx, tx);
}

void Tracker::note_outage(const PortOutage& outage) { stages_->findings.note_outage(outage, stages_->to_system); }

void Tracker::take_findings(std::vector<Finding>& out, std::size_t most) {
  stages_->findings.take(out, most, stages_->to_system);
}

void Tracker::take_quiet(std::vector<QuietConnection>& out) {
  const std::size_t before = out.size();
  stages_->connections.sweep().take_quiet(out);
  for (QuietConnection& quiet : std::span(out).subspan(before)) quiet.last_time += stages_->to_system;
}

void Tracker::snapshot(Snapshot& out) {
  stages_->write_totals(out.totals);
  const Totals& totals = out.totals;
  stages_->series.fill(out, {.packets = totals.packets,
                             .bytes = totals.bytes,
                             .cnp = sum(totals.cnp),
                             .ce = totals.count(wire::Ecn::kCe),
                             .icrc_errors = totals.count(wire::Icrc::kBad),
                             .resent = totals.resent,
                             .naks = totals.seq_naks + totals.rnr_naks + totals.fatal_naks});
  stages_->peers.fill(out);
  stages_->findings.list_active(out.active_findings);
}

bool Tracker::walk(std::size_t& cursor, std::size_t slots, const std::function<void(const Connection&)>& visit) const {
  const FlowTable& flows = stages_->flows();
  for (; slots > 0 && cursor < flows.end(); --slots, ++cursor) {
    const FlowView flow(flows, static_cast<Slot>(cursor));
    if (heads_connection(flow)) visit(stages_->in_system_time(describe(flow, stages_->connections.state())));
  }
  return cursor < flows.end();
}

Totals Tracker::totals() const {
  Totals totals;
  stages_->write_totals(totals);
  return totals;
}

std::vector<Finding> Tracker::findings() const { return stages_->findings.all(stages_->to_system); }

std::vector<Connection> Tracker::connections() const {
  std::vector<Connection> connections;
  if (const auto& ended = stages_->connections.ended()) {
    for (const Connection& connection : ended->kept()) connections.push_back(stages_->in_system_time(connection));
  }
  std::size_t cursor = 0;
  walk(cursor, stages_->flows().end(), [&](const Connection& connection) { connections.push_back(connection); });
  std::sort(connections.begin(), connections.end(),
            [](const Connection& a, const Connection& b) { return worse(a, b); });
  return connections;
}

std::uint64_t Tracker::connections_left_out() const {
  return stages_->connections.ended() ? stages_->connections.ended()->left_out() : 0;
}

}  // namespace rocesniff::analysis
