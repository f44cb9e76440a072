#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "rocesniff/store/options.h"
#include "rocesniff/store/port_journal.h"

// The way from the trackers to the disk:
//
//   tracker thread: PortJournal --> journal (blocks of finished pcap records) --> writer thread: rotating files
//                        |                 | before a block is reused
//                        |                 v
//                        +-- finding --> history (each connection's last packets) --> recorder thread: incidents
namespace rocesniff::store {

struct WriterStatus {
  std::uint64_t disk_bytes = 0;  // Rotating files, those of earlier runs and the open ones included.
  std::uint64_t files = 0;
  std::vector<std::string> open_files;
  bool thinning = false;     // An open file has been thinned by the write budget.
  std::string error;         // Why packets are not being written now; empty if they are. The writer also logs it.
  bool failed = false;       // The single file cannot be written any more: stop, and exit with 1 unless...
  bool reader_left = false;  // ...it was a pipe, and its reader closed it.
};

struct RecorderStatus {
  std::uint64_t disk_bytes = 0;
  // Counters.
  std::uint64_t saved = 0;
  std::uint64_t merged = 0;
  std::uint64_t skipped = 0;
  std::uint64_t failed = 0;
};

struct StoreStatus {
  std::string folder;  // Absolute; empty if neither rotating files nor incidents are kept.
  WriterStatus writer;
  RecorderStatus recorder;
};

struct SnapshotRequest {
  std::string note;  // This and `job` go into the JSON.
  std::string job;
  Nanos asked = steady_now();  // One that came while its job's last snapshot was being saved shares that one.
};

enum class SaveState { kPending, kSaved, kFailed };

// One port's part of a snapshot.
struct SnapshotFile {
  std::string path;
  std::string device;
  int port = 1;
  std::uint64_t packets = 0;
  Nanos first_time = 0;    // The oldest packet, which may be from the history.
  Nanos journal_time = 0;  // From here on, the file has every packet that was captured.
  Nanos last_time = 0;
};

// Owns the journal, the writer thread and the recorder thread. Any thread but a tracker's may call it.
class Store {
 public:
  // Locks the folder and mends the files that a killed daemon left. Throws Error or UsageError.
  explicit Store(StoreOptions options);
  ~Store();

  // At any time, once for each port; the result lives as long as the store. `link` is only a guess, for the header of
  // a single file that has no packets yet. Throws Error if the journal is too small for one more.
  PortJournal& add_port(const std::string& device, int port, bool live, wire::Link link = wire::Link::kEthernet);

  // For findings from the port's counters, which no tracker sees: saves the port's last packets.
  Recording record(const std::string& device, int port, const analysis::Finding& finding);
  // Adds the keys of a JSON object to an incident, before or after it is saved. `rocesniff incidents` knows
  // "process": {"pid", "command", "job", "pod"} or null, and "counters": {NAME: VALUE}.
  void describe(const std::string& path, std::string json_object);
  // Saves the journal and the history, and returns once the files are closed: one for each port that has packets.
  // The trackers must be ticking. Throws Error.
  std::vector<SnapshotFile> snapshot(const std::string& note = {}, const std::string& job = {},
                                     Nanos asked = steady_now());

  // None of these waits for the disk.
  StoreStatus status() const;
  // Of a recent incident. Once it is kSaved, the file outlasts kill -9.
  SaveState save_state(const std::string& path) const;
  // Ten times a second, for the notes beside the files: the packets that a port's capture missed since the last call.
  void count_missed(const std::string& device, int port, std::uint64_t packets, bool detached);
  void rotate();
  void reconfigure(const WriteSettings& settings);  // Throws UsageError, and then changes nothing.

  // The daemon was told to stop: from now on, a pipe that takes nothing for a few seconds is given up.
  void hurry();
  // Call it once the tracker threads have ended. Writes what is queued, saves open incidents and closes the files;
  // the counts are then final.
  void close();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace rocesniff::store
