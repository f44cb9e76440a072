#include "rocesniff/store/recorder/incident_collector.h"

#include <algorithm>
#include <climits>

namespace rocesniff::store {

IncidentCollector::IncidentCollector(Appender& journal, Inbox& inbox, PortQueues& queues)
    : journal_(journal), inbox_(inbox), queues_(queues), limiter_(inbox, journal.port_state()) {
  journal.set_listener(*this);
}

void IncidentCollector::observe(const Batch& batch) {
  if (batch.frames.empty()) return;
  now_ = batch.frames.back().time + batch.system_offset;
  history_.tick(now_);
  const bool handshake = history_.note(batch);
  if (handshake || !open_.empty()) collect_from(batch);
  // A little of the longer work now and then, so that capture never waits for it.
  constexpr std::uint64_t kPacketsBetweenSearches = 16'384;
  if (journal_.packets() - packets_at_search_ >= kPacketsBetweenSearches) {
    packets_at_search_ = journal_.packets();
    for (OpenIncident& incident : open_) {
      if (incident.search()) break;
    }
  }
  serve_request();
}

void IncidentCollector::collect_from(const Batch& batch) {
  SlotFilter followed;
  for (const OpenIncident& incident : open_) incident.add_followed_slots(followed);
  Cut::Scratch scratch;
  std::uint64_t next_number = journal_.packets();
  for (std::size_t i = 0; i < batch.frames.size(); ++i) {
    const wire::Packet& packet = batch.packets[i];
    if (!batch.is_packet(i)) continue;
    const std::uint64_t number = next_number++;
    const analysis::Tag& tag = batch.tags[i];
    if (!followed.may_hold(tag.slot) && !tag.has(analysis::Tag::kHandshake)) continue;
    wire::Frame frame = batch.frames[i];
    frame.time += batch.system_offset;
    const Bytes kept = journal_.cut().kept(frame, packet, tag, scratch);
    frame.data = kept.data();
    frame.captured = static_cast<std::uint32_t>(kept.size());
    if (tag.has(analysis::Tag::kHandshake)) handshakes_.add(number, batch.link, frame, packet, tag);
    for (OpenIncident& incident : open_) incident.follow(number, batch.link, frame, tag);
  }
}

void IncidentCollector::evicting(const Block& block) {
  for (OpenIncident& incident : open_) incident.search(block.sequence);
  history_.evicting(block);
}

void IncidentCollector::tick(Nanos now) {
  // With few batches to spread the longer work over, there is time to do it here.
  constexpr std::uint64_t kFewPackets = 10'000;
  const bool idle = journal_.packets() - packets_at_tick_ < kFewPackets;
  packets_at_tick_ = journal_.packets();
  now_ = now;
  history_.tick(now);
  while (serve_request() && idle) continue;
  // An overloaded port appends too little to pace the search.
  int searches_left = idle ? INT_MAX : 8;
  std::erase_if(open_, [this, &searches_left](OpenIncident& incident) {
    while (searches_left > 0 && incident.search()) --searches_left;
    if (incident.due(now_)) {
      hand_over(incident);
      return true;
    }
    if (const auto draft = incident.take_draft()) {
      queues_.finished.push(draft);
      inbox_.wakeup.ring();
    }
    return false;
  });
}

template <typename Wanted>
OpenIncident* IncidentCollector::find_open(Wanted wanted) {
  const auto found = std::find_if(open_.begin(), open_.end(), wanted);
  return found == open_.end() ? nullptr : &*found;
}

Recording IncidentCollector::record(const analysis::Finding& finding) {
  const auto& connections = finding.connections;
  const auto has_finding = [&finding](const OpenIncident& incident) {
    const auto& own = incident.pending().findings;
    return std::any_of(own.begin(), own.end(), [&finding](const auto& other) { return other.id == finding.id; });
  };
  const auto has_room = [](const OpenIncident& incident) {
    return incident.pending().findings.size() < OpenIncident::kMostConnections;
  };
  const auto has_its_packets = [&](const OpenIncident& incident) {
    const auto covered = [&incident](const auto& connection) { return incident.covers(connection); };
    return has_room(incident) && !connections.empty() && std::all_of(connections.begin(), connections.end(), covered);
  };
  const auto same_storm = [&](const OpenIncident& incident) {
    const PendingIncident& pending = incident.pending();
    return has_room(incident) && pending.findings[0].kind == finding.kind &&
           pending.connections.size() < OpenIncident::kMostConnections;
  };

  if (OpenIncident* incident = find_open(has_finding)) return join(*incident, finding);
  if (auto recording = limiter_.settled(finding)) return *recording;
  if (OpenIncident* incident = find_open(has_its_packets)) return join(*incident, finding);
  if (const auto pending = limiter_.open(finding, now_)) {
    open_.emplace_back(pending, sources_, now_).cover(connections, now_);
    return {Recording::Outcome::kOpened, pending->path};
  }
  if (OpenIncident* incident = find_open(same_storm)) return join(*incident, finding);
  return limiter_.skip(finding);
}

Recording IncidentCollector::join(OpenIncident& incident, const analysis::Finding& finding) {
  incident.cover(finding.connections, now_);
  return limiter_.merge(finding, incident.pending());
}

void IncidentCollector::flush() {
  for (OpenIncident& incident : open_) hand_over(incident);
  open_.clear();
}

void IncidentCollector::hand_over(OpenIncident& incident) {
  incident.pending().skipped_findings = limiter_.take_skipped();
  queues_.finished.push(incident.finish());  // It has a place for every pending incident there can be.
  inbox_.wakeup.ring();
}

bool IncidentCollector::serve_request() {
  if (!request_) {
    if (!queues_.requests.pop(request_)) return false;
    request_cursor_ = 0;
    handshakes_.copy_all(request_->packets);
  }
  if (history_.copy_some(request_cursor_, request_->packets)) return true;
  std::exchange(request_, nullptr)->done = true;
  return false;
}

}  // namespace rocesniff::store
