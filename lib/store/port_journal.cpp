#include "rocesniff/store/port_journal.h"

#include "rocesniff/store/journal/appender.h"
#include "rocesniff/store/recorder/tap.h"

namespace rocesniff::store {

PortJournal::PortJournal(std::unique_ptr<Appender> appender, std::unique_ptr<Tap> tap)
    : appender_(std::move(appender)), tap_(std::move(tap)) {}

PortJournal::~PortJournal() = default;

bool PortJournal::has_room() const { return !appender_ || appender_->has_room(); }

void PortJournal::append(wire::Link link, std::span<const wire::Frame> frames, std::span<const wire::Packet> packets,
                         std::span<const analysis::Tag> tags, Nanos system_offset) {
  const Batch batch{link, frames, packets, tags.first(std::min(tags.size(), frames.size())), system_offset};
  if (tap_) tap_->observe(batch);
  if (appender_) appender_->append(batch);
}

void PortJournal::tick(Nanos system_time) {
  if (appender_) appender_->release_old_blocks();
  if (tap_) tap_->tick(system_time);
}

Recording PortJournal::record(const analysis::Finding& finding) { return tap_ ? tap_->record(finding) : Recording{}; }

void PortJournal::note_quiet(std::span<const analysis::QuietConnection> connections) {
  if (!tap_) return;
  for (const analysis::QuietConnection& quiet : connections) tap_->note_quiet(quiet.connection.slot);
}

void PortJournal::flush() {
  if (tap_) tap_->flush();
}

PortCounts PortJournal::counts() const {
  if (!appender_ || !appender_->lane().has_writer) return {};
  const Lane& lane = appender_->lane();
  PortCounts counts{.written = lane.written, .skipped = lane.skipped, .dropped = lane.dropped};
  counts.queued = appender_->packets() - counts.written - counts.skipped - counts.dropped;
  counts.written_bytes = lane.written_bytes;
  return counts;
}

}  // namespace rocesniff::store
