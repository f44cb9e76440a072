#include "rocesniff/store/port_journal.h"

#include "rocesniff/store/journal/appender.h"
#include "rocesniff/store/recorder/incident_collector.h"

namespace rocesniff::store {

PortJournal::PortJournal(std::unique_ptr<Appender> appender, std::unique_ptr<IncidentCollector> collector)
    : appender_(std::move(appender)), collector_(std::move(collector)) {}

PortJournal::~PortJournal() = default;

bool PortJournal::has_room() const { return !appender_ || appender_->has_room(); }

void PortJournal::append(wire::Link link, std::span<const wire::Frame> frames, std::span<const wire::Packet> packets,
                         std::span<const analysis::Tag> tags, Nanos system_offset) {
  const Batch batch{link, frames, packets, tags.first(std::min(tags.size(), frames.size())), system_offset};
  if (!appender_ || frames.empty()) return;
  const Nanos before = std::exchange(last_time_, frames.back().time + system_offset);
  if (const auto cause = std::exchange(gap_, std::nullopt)) {
    const Nanos from = before != 0 ? before : frames.front().time + system_offset;
    appender_->port_state().gaps->add_from_capture({*cause, std::min(from, last_time_), last_time_});
  }
  if (collector_) collector_->observe(batch);
  appender_->append(batch);
}

void PortJournal::note_shed(std::uint64_t packets, Nanos from, Nanos to) {
  if (shed_.packets == 0) shed_.from = from;
  shed_.to = to;
  shed_.packets += packets;
  shed_packets_ += packets;
  if (appender_ && packets > 0) appender_->port_state().shed_until.store(to, std::memory_order_relaxed);
}

void PortJournal::pass_on_shed() {
  if (appender_ && shed_.packets > 0) appender_->port_state().gaps->add_from_capture(shed_);
  shed_.packets = 0;
}

void PortJournal::set_local(const wire::LocalIdentity& local) {
  if (appender_) appender_->port_state().gaps->set_local(local);
}

void PortJournal::tick(Nanos system_time) {
  pass_on_shed();
  if (appender_) appender_->release_old_blocks();
  if (collector_) collector_->tick(system_time);
}

Recording PortJournal::record(const analysis::Finding& finding) {
  return collector_ ? collector_->record(finding) : Recording{};
}

void PortJournal::note_quiet(std::span<const analysis::QuietConnection> connections) {
  if (!collector_) return;
  for (const analysis::QuietConnection& quiet : connections) collector_->note_quiet(quiet.connection.slot);
}

void PortJournal::flush() {
  pass_on_shed();
  if (collector_) collector_->flush();
}

PortCounts PortJournal::counts() const {
  if (!appender_ || !appender_->port_state().has_writer) return {};
  const PortJournalState& port_state = appender_->port_state();
  PortCounts counts{.written = port_state.written, .skipped = port_state.skipped, .dropped = port_state.dropped};
  counts.queued = appender_->packets() - counts.written - counts.skipped - counts.dropped;
  counts.skipped += shed_packets_;
  counts.written_bytes = port_state.written_bytes;
  return counts;
}

}  // namespace rocesniff::store
