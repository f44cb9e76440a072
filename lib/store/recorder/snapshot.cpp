#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "rocesniff/base/error.h"
#include "rocesniff/base/json.h"
#include "rocesniff/store/recorder/document.h"
#include "rocesniff/store/recorder/handshakes.h"
#include "rocesniff/store/recorder/history.h"
#include "rocesniff/store/recorder/recorder.h"

namespace rocesniff::store {
namespace {

// Null if the tracker thread does not answer: a snapshot matters most when something is stuck.
std::shared_ptr<HistoryRequest> fetch_history(PortQueues& queues) {
  auto request = std::make_shared<HistoryRequest>(History::kSize + Handshakes::kMost * Handshakes::kRecordRoom);
  if (!queues.requests.push(request)) return nullptr;
  const Nanos deadline = steady_now() + 3 * kSecond;
  while (!request->done) {
    if (steady_now() > deadline) return nullptr;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return request;
}

}  // namespace

std::vector<PortQueues*> Recorder::ports_with_packets() {
  const std::lock_guard lock(mutex_);
  std::vector<PortQueues*> busy;
  for (Port& port : ports_) {
    if (port.queues.port_state.blocks_opened > 0) busy.push_back(&port.queues);
  }
  return busy;
}

std::vector<SnapshotFile> Recorder::snapshot(const SnapshotRequest& request) {
  constexpr std::size_t kLongestJoinedNote = 16 * kKiB;
  const std::lock_guard lock(snapshot_mutex_);
  std::erase_if(last_snapshots_, [](const auto& each) { return steady_now() - each.second.finished > 10 * kMinute; });
  Snapshot& last = last_snapshots_[request.job];
  if (last.files.empty() || request.asked > last.finished) {
    std::vector<SnapshotFile> files = take_snapshot(request);
    last = {std::move(files), request.note, steady_now()};
  } else if (!request.note.empty() && request.note != last.note && last.note.size() < kLongestJoinedNote) {
    last.note += (last.note.empty() ? "" : "; ") + request.note;
    for (const SnapshotFile& file : last.files) amend(file.path, dump(nlohmann::json::object({{"note", last.note}})));
  }
  return last.files;
}

std::vector<SnapshotFile> Recorder::take_snapshot(const SnapshotRequest& request) {
  const Nanos now = system_now();
  const std::vector<PortQueues*> busy = ports_with_packets();
  if (busy.empty()) return {};

  std::unique_lock retention_lock(retention_mutex_);
  const std::uint64_t limit = retention_.next_snapshot_size() / busy.size();
  retention_lock.unlock();
  if (limit < kKiB) {
    throw Error(
        "there is no room for a snapshot: the disk is full, or the last hour's snapshots fill their share. Move some "
        "away, or raise --disk-budget");
  }
  // The journal is pinned before the history is copied, so that nothing slips between the two.
  const std::uint64_t for_journal = limit - std::min<std::uint64_t>(limit / 4, History::kSize);
  std::vector<Contents> contents(busy.size());
  std::vector<Pin> pins = pool_.pin_newest(pool_.holdable() + busy.size());
  for (std::size_t i = 0; i < busy.size(); ++i) contents[i].take_journal(pins, busy[i]->port_state, for_journal);
  pins.clear();

  std::vector<SnapshotFile> files;
  for (std::size_t i = 0; i < busy.size(); ++i) {
    const PortJournalState& port_state = busy[i]->port_state;
    const auto history = fetch_history(*busy[i]);
    const std::uint64_t room = limit - std::min(limit, contents[i].file_size());
    if (history) contents[i].take_excerpt(history->packets, history->packets.in_order(), room);
    Contents::Span span = contents[i].span();
    if (span.packets == 0) continue;
    if (span.journal_time != 0)
      span.whole_time = std::max(span.journal_time, std::min(port_state.shed_until.load(), span.last_time));
    const FileName name{port_state.device, port_state.port, now, std::string(kSnapshotLabel)};
    const std::string path = inbox_.folder + "/" + name.to_string();
    try {
      write_files({.pcap_path = path, .opened = now, .snapshot = true}, contents[i],
                  snapshot_document(name, span, port_state, request));
    } catch (const Error& error) {
      throw Error("cannot save a snapshot in " + inbox_.folder + ": " + error.what());
    }
    files.push_back(
        {path, port_state.device, port_state.port, span.packets, span.first_time, span.whole_time, span.last_time});
  }
  return files;
}

}  // namespace rocesniff::store
