#include "rocesniff/store/store.h"

#include <fmt/core.h>

#include <deque>
#include <filesystem>
#include <mutex>

#include "rocesniff/base/error.h"
#include "rocesniff/store/recorder/incident_collector.h"
#include "rocesniff/store/recorder/recorder.h"
#include "rocesniff/store/writer/rotating_files.h"
#include "rocesniff/store/writer/single_file.h"
#include "rocesniff/store/writer/writer.h"

namespace rocesniff::store {
namespace {

std::uint64_t incident_share(const StoreOptions& options, const WriteSettings& settings) {
  if (!options.incidents) return 0;
  return options.output == Output::kRotating ? settings.disk_budget / IncidentSpace::kPartsOfDisk
                                             : settings.disk_budget;
}

WriteSettings writer_settings(const StoreOptions& options, WriteSettings settings) {
  settings.disk_budget -= incident_share(options, settings);
  if (options.output != Output::kRotating || (!options.live && !settings.write_budget)) settings.write_budget = 0;
  return settings;
}

// Findings name their files, and whoever reads those is in another folder.
std::string absolute_path(const std::string& path) {
  std::error_code error;
  std::string absolute = (std::filesystem::absolute(path, error) / "").string();
  if (error) return path;
  for (std::size_t dot = 0; (dot = absolute.find("/./")) != std::string::npos;) absolute.erase(dot, 2);
  if (absolute.size() > 1) absolute.pop_back();
  return absolute;
}

}  // namespace

// The order matters: threads come after what they use, and pins after the pool.
struct Store::Parts {
  StoreOptions options;
  std::atomic<bool> hurry{false};
  std::optional<Folder> folder;  // Only with no rotating files, which hold their own.
  IncidentSpace incident_space;
  std::optional<BlockPool> pool;
  Wakeup writer_wakeup;
  std::mutex ports_mutex;
  std::deque<PortJournalState> port_states;
  std::deque<PortJournal> journals;
  std::optional<Writer> writer;
  std::optional<Recorder> recorder;
};

Store::Store(StoreOptions wanted) : parts_(std::make_unique<Parts>()) {
  check(wanted);
  Parts& parts = *parts_;
  StoreOptions& options = parts.options = std::move(wanted);
  if (options.output == Output::kNone && !options.incidents) return;
  options.dir = absolute_path(options.dir);
  parts.pool.emplace(options.journal_size);

  std::unique_ptr<Sink> sink;
  if (options.output == Output::kRotating) {
    sink = std::make_unique<RotatingFiles>(options, parts.incident_space);
  } else if (options.incidents) {
    parts.folder.emplace(options.dir);
  }
  if (options.output == Output::kSingleFile) sink = std::make_unique<SingleFile>(options.file, parts.hurry);
  if (sink) {
    parts.writer.emplace(*parts.pool, parts.writer_wakeup, std::move(sink), writer_settings(options, options.settings));
  }
  if (options.incidents) {
    parts.recorder.emplace(*parts.pool, options, parts.incident_space, incident_share(options, options.settings));
  }
}

Store::~Store() {
  hurry();
  close();
}

PortJournal& Store::add_port(const std::string& device, int port, bool live, wire::Link link) {
  Parts& parts = *parts_;
  const std::lock_guard lock(parts.ports_mutex);
  if (!parts.pool) return parts.journals.emplace_back(nullptr, nullptr);
  if (!parts.pool->admit_port()) {
    throw Error(fmt::format("a journal of {} is too small for {} ports. Raise --journal-size",
                            format_size(parts.options.journal_size), parts.port_states.size() + 1));
  }
  PortJournalState& port_state = parts.port_states.emplace_back();
  port_state.index = parts.port_states.size() - 1;
  port_state.device = device;
  port_state.port = port;
  port_state.live = live;
  port_state.has_writer = parts.writer.has_value();
  port_state.expected_link = link;
  if (parts.writer) parts.writer->add_port(port_state);
  auto appender = std::make_unique<Appender>(*parts.pool, port_state, Cut(parts.options.snaplen), parts.writer_wakeup);
  std::unique_ptr<IncidentCollector> collector;
  if (parts.recorder)
    collector =
        std::make_unique<IncidentCollector>(*appender, parts.recorder->inbox(), parts.recorder->add_port(port_state));
  return parts.journals.emplace_back(std::move(appender), std::move(collector));
}

Recording Store::record(const std::string& device, int port, const analysis::Finding& finding) {
  return parts_->recorder ? parts_->recorder->record(device, port, finding) : Recording{};
}

void Store::describe(const std::string& path, std::string json_object) {
  if (parts_->recorder) parts_->recorder->describe(path, std::move(json_object));
}

std::vector<SnapshotFile> Store::snapshot(const std::string& note, const std::string& job, Nanos asked) {
  if (!parts_->recorder) throw Error("the flight recorder is off. Start rocesniffd with --incidents on");
  return parts_->recorder->snapshot({note, job, asked});
}

SaveState Store::save_state(const std::string& path) const {
  return parts_->recorder ? parts_->recorder->save_state(path) : SaveState::kFailed;
}

void Store::count_missed(const std::string& device, int port, std::uint64_t packets, bool detached) {
  const std::lock_guard lock(parts_->ports_mutex);
  for (const PortJournalState& each : parts_->port_states) {
    if (each.device != device || each.port != port) continue;
    const Nanos now = system_now();
    // Each reaches back to the call before, so that a pause is one gap.
    if (detached) each.gaps->add({Gap::Cause::kDetached, now - kSecond / 4, now, packets});
    if (!detached) each.gaps->count_missed(packets, now);
  }
}

StoreStatus Store::status() const {
  const StoreOptions& options = parts_->options;
  return {options.output == Output::kRotating || options.incidents ? options.dir : "",
          parts_->writer ? parts_->writer->status() : WriterStatus{},
          parts_->recorder ? parts_->recorder->status() : RecorderStatus{}};
}

void Store::rotate() {
  if (parts_->writer) parts_->writer->rotate();
}

void Store::reconfigure(const WriteSettings& settings) {
  check(settings);
  if (parts_->writer) parts_->writer->configure(writer_settings(parts_->options, settings));
  if (parts_->recorder) parts_->recorder->set_share(incident_share(parts_->options, settings));
}

void Store::hurry() { parts_->hurry = true; }

void Store::close() {
  const std::lock_guard lock(parts_->ports_mutex);
  for (PortJournal& journal : parts_->journals) journal.flush();
  if (!parts_->port_states.empty() && parts_->port_states.front().live)
    hurry();  // Only a file's end is worth waiting for.
  if (parts_->recorder) parts_->recorder->stop();
  if (parts_->writer) parts_->writer->stop();
}

}  // namespace rocesniff::store
