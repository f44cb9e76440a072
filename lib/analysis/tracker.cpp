#include "rocesniff/analysis/tracker.h"

#include <algorithm>

#include "rocesniff/analysis/stages.h"
#include "rocesniff/analysis/transport/describe.h"

namespace rocesniff::analysis {

Tracker::Tracker(Settings settings, std::shared_ptr<Budget> budget, Keep keep)
    : stages_(std::make_unique<Stages>(std::move(settings), std::move(budget), keep)) {}
Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

void Tracker::consume(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets, std::span<Tag> tags) {
  if (!frames.empty()) stages_->consume(frames, packets, tags);
}

void Tracker::predict(std::span<const wire::Frame> frames, const Decode& decode, std::span<wire::Packet> packets,
                      std::span<Tag> tags) {
  if (!frames.empty()) stages_->predict(frames, decode, packets.data(), tags.data(), nullptr);
}

std::size_t Tracker::keep_evidence(std::span<wire::Frame> frames, const Decode& decode, std::span<wire::Packet> packets,
                                   std::span<Tag> tags) {
  return frames.empty() ? 0 : stages_->predict(frames, decode, packets.data(), tags.data(), frames.data());
}

void Tracker::prefetch_meanwhile(wire::Bytes memory) { stages_->to_prefetch = memory; }

bool Tracker::predicts_quickly() const { return stages_->can_predict(); }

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
  if (!stages_->clock.is_set) return;
  stages_->close_runs();
  stages_->timeline().restart_time = stages_->timeline().now;
  stages_->connections.state().storage.missed_anywhere();
  stages_->clock.is_set = false;
  stages_->blind = true;
}

void Tracker::tick(Nanos now) {
  Timeline& timeline = stages_->timeline();
  if (timeline.frame == 0) return;
  stages_->close_runs();
  timeline.now = std::max(timeline.now, stages_->own_time(now));
  stages_->connections.tick();
  stages_->tick_rules();
}

void Tracker::finish() {
  stages_->close_runs();
  stages_->connections.finish();
  stages_->listeners().emit(&Listener::on_tick, true);
  stages_->findings.queue_changed();
}

void Tracker::set_system_offset(Nanos offset) {
  stages_->system_offset = offset;
  if (stages_->clock.is_set) stages_->to_system = offset - stages_->clock.shift;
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
  stages_->close_runs();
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
  const auto& ended = stages_->connections.ended();
  connections.reserve(stages_->flows().size() + (ended ? ended->kept().size() : 0));
  if (ended) {
    for (const Connection& connection : ended->kept()) connections.push_back(stages_->in_system_time(connection));
  }
  std::size_t cursor = 0;
  walk(cursor, stages_->flows().end(), [&](const Connection& connection) { connections.push_back(connection); });
  sort_worst_first(connections);
  return connections;
}

std::uint64_t Tracker::connections_left_out() const {
  return stages_->connections.ended() ? stages_->connections.ended()->left_out() : 0;
}

}  // namespace rocesniff::analysis
