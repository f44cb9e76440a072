#include "rocesniff/analysis/tracker.h"

#include <algorithm>

#include "rocesniff/analysis/follow/batch.h"
#include "rocesniff/analysis/follow/describe.h"
#include "rocesniff/analysis/follow/lifecycle.h"
#include "rocesniff/analysis/follow/sweep.h"
#include "rocesniff/analysis/judge/review.h"

namespace rocesniff::analysis {

class Tracker::Engine {
 public:
  Engine(Settings settings, std::shared_ptr<Budget> budget, Keep keep)
      : context(std::move(settings), std::move(budget), keep) {}

  // The tracker's clock is the source's, set once to system time, so that it runs on across sources.
  Nanos own_time(Nanos source_time) {
    source_time = std::clamp(source_time, -kTimeLimit / 2, kTimeLimit);
    if (!shift) {
      shift = std::max(source_time + system_offset, context.restart_time + 1) - source_time;
      context.to_system = system_offset - *shift;
    }
    return source_time + *shift;
  }

  void age_findings() {
    constexpr Nanos kInterval = 250 * kMillisecond;
    if (std::abs(context.now - aged_time) < kInterval) return;
    aged_time = context.now;
    context.book.age(context.now);
  }

  void write_totals(Totals& totals) const {
    totals = context.totals;
    context.tally.write_to(totals, context.now);
    context.book.write_to(totals);
    totals.flows = context.flows.size();
    totals.first_time = first_time ? *first_time + context.to_system : 0;
    totals.last_time = first_time ? last_time + context.to_system : 0;
  }

  Context context;
  Sweep sweep;
  std::optional<Nanos> shift;
  Nanos system_offset = 0;
  Nanos aged_time = kNever;
  std::optional<Nanos> first_time;
  Nanos last_time = 0;
  bool blind = false;
  std::vector<Tag> unwanted_tags;
};

Tracker::Tracker(Settings settings, std::shared_ptr<Budget> budget, Keep keep)
    : engine_(std::make_unique<Engine>(std::move(settings), std::move(budget), keep)) {}
Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

void Tracker::consume(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets, std::span<Tag> tags) {
  if (frames.empty()) return;
  Engine& engine = *engine_;
  if (tags.empty()) {
    engine.unwanted_tags.resize(frames.size());
    tags = engine.unwanted_tags;
  }
  const Nanos start = engine.own_time(frames.front().time);
  if (std::exchange(engine.blind, false)) {
    engine.context.sight_regained = start;
    engine.context.blind_time = engine.own_time(frames.back().time);
  }
  follow_batch(engine.context, frames, packets, tags, *engine.shift);

  const auto is_packet = [](const wire::Packet& packet) { return packet.kind == wire::FrameKind::kPacket; };
  if (const auto last = std::find_if(packets.rbegin(), packets.rend(), is_packet); last != packets.rend()) {
    engine.last_time = engine.own_time(frames[packets.rend() - last - 1].time);
    if (!engine.first_time)
      engine.first_time =
          engine.own_time(frames[std::find_if(packets.begin(), packets.end(), is_packet) - packets.begin()].time);
  }
  engine.sweep.after_packets(engine.context, frames.size());
  engine.age_findings();
}

void Tracker::blind() {
  if (!std::exchange(engine_->blind, true)) ++engine_->context.totals.blind_spells;
}

void Tracker::set_thinned(bool thinned) {
  // What is missing so far is judged by the rule under which it went missing.
  if (thinned != engine_->context.thinned) engine_->blind = true;
  if (!thinned && engine_->context.thinned) {
    finish();
    engine_->context.restart_time = engine_->context.now;
  }
  engine_->context.thinned = thinned;
}

void Tracker::restart() {
  Engine& engine = *engine_;
  if (!engine.shift) return;
  engine.context.restart_time = engine.context.now;
  engine.shift.reset();
  engine.blind = true;
}

void Tracker::tick(Nanos now) {
  Engine& engine = *engine_;
  if (engine.context.totals.frames == 0) return;
  Context& context = engine.context;
  context.now = std::max(context.now, engine.own_time(now));
  engine.sweep.after_time(context);
  engine.age_findings();
  for (int given = 0; given < 1024 && context.flow_share.owes_one() && evict_one(context);) ++given;
}

void Tracker::finish() {
  Context& context = engine_->context;
  for (Slot slot = 0; slot < context.flows.end(); ++slot) {
    if (context.flow(slot).in_use()) judge_finally(context, slot);
  }
  context.book.queue_changed();
}

void Tracker::set_system_offset(Nanos offset) {
  engine_->system_offset = offset;
  if (engine_->shift) engine_->context.to_system = offset - *engine_->shift;
}

void Tracker::set_settings(Settings settings) {
  engine_->context.settings = std::move(settings);
  engine_->context.book.age(engine_->context.now);
}

void Tracker::set_host_qps(std::vector<HostQp> qps) {
  engine_->context.host_qps = std::move(qps);
  engine_->sweep.host_qps_changed(engine_->context);
}

void Tracker::set_coverage(std::optional<double> rx, std::optional<double> tx) {
  engine_->context.rx_coverage = rx;
  engine_->context.tx_coverage = tx;
}

void Tracker::note_outage(const PortOutage& outage) {
  engine_->context.book.note_outage(outage, engine_->context.to_system);
}

void Tracker::take_findings(std::vector<Finding>& out, std::size_t most) {
  Context& context = engine_->context;
  context.book.take(out, most, context.now, context.to_system);
}

void Tracker::take_quiet(std::vector<QuietConnection>& out) { engine_->sweep.take_quiet(out); }

void Tracker::snapshot(Snapshot& out) {
  Context& context = engine_->context;
  engine_->write_totals(out.totals);
  const Totals& totals = out.totals;
  const SeriesCounts all{.packets = totals.packets,
                         .bytes = totals.bytes,
                         .cnp = sum(totals.cnp),
                         .ce = totals.count(wire::Ecn::kCe),
                         .icrc_errors = totals.count(wire::Icrc::kBad),
                         .resent = totals.resent,
                         .naks = totals.seq_naks + totals.rnr_naks + totals.fatal_naks};
  context.series.fill(out, all, context.now);
  context.book.list_active(out.active_findings);
}

bool Tracker::walk(std::size_t& cursor, std::size_t slots, const std::function<void(const Connection&)>& visit) const {
  const Context& context = engine_->context;
  for (; slots > 0 && cursor < context.flows.end(); --slots, ++cursor) {
    if (heads_connection(context, static_cast<Slot>(cursor))) visit(describe(context, static_cast<Slot>(cursor)));
  }
  return cursor < context.flows.end();
}

Totals Tracker::totals() const {
  Totals totals;
  engine_->write_totals(totals);
  return totals;
}

std::vector<Finding> Tracker::findings() const { return engine_->context.book.all(engine_->context.to_system); }

std::vector<Connection> Tracker::connections() const {
  const Context& context = engine_->context;
  std::vector<Connection> connections = context.ended ? context.ended->kept() : std::vector<Connection>{};
  std::size_t cursor = 0;
  walk(cursor, context.flows.end(), [&](const Connection& connection) { connections.push_back(connection); });
  std::sort(connections.begin(), connections.end(),
            [](const Connection& a, const Connection& b) { return worse(a, b); });
  return connections;
}

std::uint64_t Tracker::connections_left_out() const {
  return engine_->context.ended ? engine_->context.ended->left_out() : 0;
}

}  // namespace rocesniff::analysis
