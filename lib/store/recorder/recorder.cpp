#include "rocesniff/store/recorder/recorder.h"

#include <fcntl.h>

#include <algorithm>

#include "rocesniff/base/error.h"
#include "rocesniff/base/fd.h"
#include "rocesniff/base/files.h"
#include "rocesniff/base/log.h"
#include "rocesniff/base/system.h"
#include "rocesniff/store/recorder/document.h"

namespace rocesniff::store {
namespace {

constexpr std::size_t kMostDescriptions = 4 * Inbox::kMostPending;

bool carries(const analysis::Endpoint& from, const analysis::Endpoint& to, const wire::Packet& packet) {
  if (packet.src != from.address || packet.dst != to.address) return false;
  return packet.has(wire::Packet::kMad) || packet.dest_qp == to.qp.value_or(packet.dest_qp);
}

// The tracker reuses its slots, so some of what was collected may be another connection's.
std::vector<Excerpt::Entry> own_packets(const PendingIncident& pending, std::uint16_t udp_port) {
  wire::DecodeOptions options{.udp_port = udp_port, .check_icrc = false};
  std::vector<Excerpt::Entry> entries = pending.packets.in_order();
  std::erase_if(entries, [&](const Excerpt::Entry& entry) {
    options.link = entry.link;
    const wire::Packet packet = wire::decode(pending.packets.frame(entry), options);
    const auto its = [&packet](const auto& c) { return carries(c.a, c.b, packet) || carries(c.b, c.a, packet); };
    return packet.kind == wire::FrameKind::kPacket &&
           std::none_of(pending.connections.begin(), pending.connections.end(), its);
  });
  return entries;
}

// A host whose network has failed may well be reset next.
void make_durable(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file) fsync(file.get());
}

}  // namespace

Recorder::Recorder(BlockPool& pool, const StoreOptions& options, IncidentSpace& space, std::uint64_t share)
    : pool_(pool), cut_(options.snaplen), udp_port_(options.udp_port), space_(space), retention_(options, space) {
  inbox_.folder = incident_folder(options.dir);
  set_share(share);
  thread_ = std::thread([this] {
    name_this_thread("recorder");
    run();
  });
}

PortQueues& Recorder::add_port(const PortJournalState& port_state) {
  const std::lock_guard lock(mutex_);
  started_ = true;
  inbox_.wakeup.ring();
  return ports_.emplace_back(inbox_, port_state).queues;
}

void Recorder::set_share(std::uint64_t share) {
  const std::uint64_t ample = cut_.usual_record_size() > 256 ? 8 * kMiB : 2 * kMiB;
  inbox_.pending_limit = std::min(ample, share / 4);
  space_.share = share;
  inbox_.wakeup.ring();
}

Recording Recorder::record(const std::string& device, int port, const analysis::Finding& finding) {
  const std::lock_guard lock(mutex_);
  for (Port& each : ports_) {
    if (each.queues.port_state.device != device || each.queues.port_state.port != port) continue;
    if (auto recording = each.limiter.settled(finding)) return *recording;
    const auto pending = each.limiter.open(finding, steady_now());
    if (!pending) return each.limiter.skip(finding);
    pending->skipped_findings = each.limiter.take_skipped();
    port_pending_.push_back(pending);
    inbox_.wakeup.ring();
    return {Recording::Outcome::kOpened, pending->path};
  }
  return {};
}

void Recorder::describe(const std::string& path, std::string description) {
  const std::lock_guard lock(mutex_);
  if (descriptions_.size() == kMostDescriptions) descriptions_.pop_front();
  descriptions_.emplace_back(path, std::move(description));
  inbox_.wakeup.ring();
}

RecorderStatus Recorder::status() const { return {space_.used, saved_, inbox_.merged, inbox_.skipped, failed_}; }

void Recorder::stop() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  inbox_.wakeup.ring();
  thread_.join();
}

void Recorder::run() {
  for (bool last_round = false; !last_round;) {
    inbox_.wakeup.arm();
    last_round = stopping_;
    while (const auto pending = next_pending()) try_to_save(*pending);
    add_late_descriptions();
    if (started_) {
      const std::lock_guard lock(retention_mutex_);
      retention_.shrink();
    }
    if (!last_round) inbox_.wakeup.wait(kMinute);
  }
}

void Recorder::try_to_save(const PendingIncident& pending) {
  constexpr std::size_t kMostSaveStates = 1024;
  SaveState state = SaveState::kSaved;
  try {
    save(pending);
  } catch (const Error& error) {
    if (!pending.draft) log::error("cannot save the incident {}: {}", pending.path, error.what());
    state = SaveState::kFailed;
  }
  {
    const std::lock_guard lock(mutex_);
    if (save_states_.size() == kMostSaveStates) save_states_.pop_front();
    save_states_.emplace_back(pending.path, state);
  }
  make_durable(pending.path);
  make_durable(pending.draft ? draft_path_of(pending.path) : json_path_of(pending.path));
  if (pending.draft) return;
  ++(state == SaveState::kSaved ? saved_ : failed_);
  --inbox_.pending_incidents;
}

SaveState Recorder::save_state(const std::string& path) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(save_states_.rbegin(), save_states_.rend(),
                                  [&path](const auto& each) { return each.first == path; });
  return found == save_states_.rend() ? SaveState::kPending : found->second;
}

std::shared_ptr<PendingIncident> Recorder::next_pending() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<PendingIncident> pending;
  if (!port_pending_.empty()) {
    pending = std::move(port_pending_.front());
    port_pending_.pop_front();
  }
  for (auto port = ports_.begin(); !pending && port != ports_.end(); ++port) port->queues.finished.pop(pending);
  return pending;
}

void Recorder::save(const PendingIncident& pending) {
  Contents contents;
  if (pending.connections.empty()) {
    std::vector<Pin> pins = pool_.pin_newest(pool_.holdable());
    contents.take_journal(pins, *pending.port_state, pending.limit);
  } else {
    contents.take_excerpt(pending.packets, own_packets(pending, udp_port_), pending.limit);
  }
  const auto is_error = [](const analysis::Finding& finding) { return finding.severity == analysis::Severity::kError; };
  const IncidentRetention::Item item{.pcap_path = pending.path,
                                     .opened = pending.name.time,
                                     .error = std::any_of(pending.findings.begin(), pending.findings.end(), is_error),
                                     .first_of_storm = pending.first_of_storm,
                                     .draft = pending.draft};
  write_files(
      item, contents,
      with_description(incident_document(pending, contents.span()), description_of(pending.path, !pending.draft)));
}

void Recorder::write_files(IncidentRetention::Item item, Contents& contents, const std::string& document) {
  item.size = contents.file_size() + document.size();
  const std::string draft = draft_path_of(item.pcap_path);
  const std::lock_guard lock(retention_mutex_);
  try {
    retention_.admit(item);
    // The JSON is a draft for as long as the pcap may be missing or short, so readers never see half an incident.
    write_file(draft, document, 0600, Content::kOwn);
    contents.write(item.pcap_path);
  } catch (const Error&) {
    retention_.settle(item.pcap_path, item.draft);
    throw;
  }
  retention_.settle(item.pcap_path, item.draft);
}

std::string Recorder::description_of(const std::string& path, bool take) {
  const std::lock_guard lock(mutex_);
  const auto its = [&path](const auto& each) { return each.first == path; };
  const auto found = std::find_if(descriptions_.begin(), descriptions_.end(), its);
  if (found == descriptions_.end()) return {};
  std::string description = found->second;
  if (take) descriptions_.erase(found);
  return description;
}

void Recorder::add_late_descriptions() {
  std::vector<std::string> paths;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& each : descriptions_) paths.push_back(each.first);
  }
  for (const std::string& path : paths) {
    const bool open = access(json_path_of(path).c_str(), F_OK) != 0;
    if (!open) amend(path, description_of(path, true));
  }
}

void Recorder::amend(const std::string& path, const std::string& description) {
  const std::lock_guard lock(retention_mutex_);
  const auto document = read_file(json_path_of(path));
  if (!document) return;
  try {
    write_file(json_path_of(path), with_description(*document, description), 0600, Content::kOwn);
  } catch (const Error& error) {
    log::warn("{}", error.what());
  }
  retention_.settle(path, false);
}

}  // namespace rocesniff::store
