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

constexpr std::size_t kMostDescriptions = 4 * Intake::kMostPending;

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

Recorder::Recorder(BlockPool& pool, const StoreOptions& options, std::uint64_t share)
    : pool_(pool), cut_(options.snaplen), udp_port_(options.udp_port), retention_(options.dir) {
  intake_.folder = incident_folder(options.dir);
  set_share(share);
  retention_.shrink_to(share);
  thread_ = std::thread([this] {
    name_this_thread("recorder");
    run();
  });
}

Mailbox& Recorder::add_port(const PortJournalState& port_state) {
  const std::lock_guard lock(mutex_);
  return ports_.emplace_back(intake_, port_state).mailbox;
}

void Recorder::set_share(std::uint64_t share) {
  const std::uint64_t ample = cut_.usual_record_size() > 256 ? 8 * kMiB : 2 * kMiB;
  intake_.pending_limit = std::min(ample, share / 4);
  share_ = share;
  intake_.wakeup.ring();
}

Recording Recorder::record(const std::string& device, int port, const analysis::Finding& finding) {
  const std::lock_guard lock(mutex_);
  for (Port& each : ports_) {
    if (each.mailbox.port_state.device != device || each.mailbox.port_state.port != port) continue;
    if (auto recording = each.limiter.settled(finding)) return *recording;
    const auto pending = each.limiter.open(finding, steady_now());
    if (!pending) return each.limiter.skip(finding);
    pending->skipped_findings = each.limiter.take_skipped();
    port_pending_.push_back(pending);
    intake_.wakeup.ring();
    return {Recording::Outcome::kOpened, pending->path};
  }
  return {};
}

void Recorder::describe(const std::string& path, std::string description) {
  const std::lock_guard lock(mutex_);
  if (descriptions_.size() == kMostDescriptions) descriptions_.pop_front();
  descriptions_.emplace_back(path, std::move(description));
  intake_.wakeup.ring();
}

RecorderStatus Recorder::status() const {
  return {retention_.size(), saved_, intake_.merged, intake_.skipped, failed_};
}

void Recorder::stop() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  intake_.wakeup.ring();
  thread_.join();
}

void Recorder::run() {
  for (bool last_round = false; !last_round;) {
    intake_.wakeup.arm();
    last_round = stopping_;
    while (const auto pending = next_pending()) {
      try {
        save(*pending);
        ++saved_;
      } catch (const Error& error) {
        log::warn("cannot save the incident {}: {}", pending->path, error.what());
        ++failed_;
      }
      --intake_.pending_incidents;
    }
    add_late_descriptions();
    {
      const std::lock_guard lock(retention_mutex_);
      retention_.shrink_to(share_);
    }
    if (!last_round) intake_.wakeup.wait(kMinute);
  }
}

std::shared_ptr<PendingIncident> Recorder::next_pending() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<PendingIncident> pending;
  if (!port_pending_.empty()) {
    pending = std::move(port_pending_.front());
    port_pending_.pop_front();
  }
  for (auto port = ports_.begin(); !pending && port != ports_.end(); ++port) port->mailbox.finished.pop(pending);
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
                                     .first_of_storm = pending.first_of_storm};
  shelve(item, contents, with_description(incident_document(pending, contents.span()), take_description(pending.path)));
  make_durable(pending.path);
  make_durable(json_path_of(pending.path));
}

void Recorder::shelve(IncidentRetention::Item item, Contents& contents, const std::string& document) {
  item.size = contents.file_size() + document.size();
  const std::lock_guard lock(retention_mutex_);
  if (access(item.pcap_path.c_str(), F_OK) == 0) throw Error("a file of that name exists. Was the clock set back?");
  retention_.admit(item, share_);
  try {
    contents.write(item.pcap_path);
    write_file(json_path_of(item.pcap_path), document, 0600);
  } catch (const Error&) {
    retention_.measure(item.pcap_path);
    throw;
  }
}

std::string Recorder::take_description(const std::string& path) {
  const std::lock_guard lock(mutex_);
  const auto its = [&path](const auto& each) { return each.first == path; };
  const auto found = std::find_if(descriptions_.begin(), descriptions_.end(), its);
  if (found == descriptions_.end()) return {};
  std::string description = std::move(found->second);
  descriptions_.erase(found);
  return description;
}

void Recorder::add_late_descriptions() {
  std::vector<std::string> paths;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& each : descriptions_) paths.push_back(each.first);
  }
  for (const std::string& path : paths) {
    const std::lock_guard lock(retention_mutex_);
    const auto document = read_file(json_path_of(path));
    if (!document) continue;  // It is still open.
    try {
      write_file(json_path_of(path), with_description(*document, take_description(path)), 0600);
    } catch (const Error& error) {
      log::warn("{}", error.what());
    }
    retention_.measure(path);
  }
}

}  // namespace rocesniff::store
