#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "rocesniff/store/journal/cut.h"
#include "rocesniff/store/recorder/contents.h"
#include "rocesniff/store/recorder/incident_limiter.h"
#include "rocesniff/store/recorder/incident_retention.h"
#include "rocesniff/store/store.h"

namespace rocesniff::store {

// The thread that saves incidents. The public methods are for other threads; only snapshot() and stop() wait.
class Recorder {
 public:
  // `share` is the most that the incidents may take on disk. Throws Error.
  Recorder(BlockPool& pool, const StoreOptions& options, IncidentSpace& space, std::uint64_t share);
  ~Recorder() { stop(); }

  Inbox& inbox() { return inbox_; }
  PortQueues& add_port(const PortJournalState& port_state);
  void set_share(std::uint64_t share);
  Recording record(const std::string& device, int port, const analysis::Finding& finding);
  void describe(const std::string& path, std::string description);
  std::vector<SnapshotFile> snapshot(const SnapshotRequest& request);
  SaveState save_state(const std::string& path) const;
  RecorderStatus status() const;
  void stop();

 private:
  struct Port {
    Port(Inbox& inbox, const PortJournalState& port_state) : queues(port_state), limiter(inbox, port_state) {}

    PortQueues queues;
    IncidentLimiter limiter;  // For findings from its counters.
  };

  struct Snapshot {
    std::vector<SnapshotFile> files;
    std::string note;
    Nanos finished = 0;  // Steady time.
  };

  void run();
  void try_to_save(const PendingIncident& pending);
  std::shared_ptr<PendingIncident> next_pending();
  void save(const PendingIncident& pending);
  void add_late_descriptions();
  void amend(const std::string& path, const std::string& description);
  std::string description_of(const std::string& path, bool take);
  std::vector<SnapshotFile> take_snapshot(const SnapshotRequest& request);
  std::vector<PortQueues*> ports_with_packets();
  void write_files(IncidentRetention::Item item, Contents& contents, const std::string& document);

  BlockPool& pool_;
  const Cut cut_;
  const std::uint16_t udp_port_;
  Inbox inbox_;
  IncidentSpace& space_;
  std::atomic<std::uint64_t> saved_{0};
  std::atomic<std::uint64_t> failed_{0};
  std::atomic<bool> started_{false};  // It has a port. A daemon that fails to start deletes nothing.
  std::atomic<bool> stopping_{false};

  mutable std::mutex mutex_;  // Guards the next four, and is never held during I/O.
  std::deque<Port> ports_;
  std::deque<std::shared_ptr<PendingIncident>> port_pending_;
  std::deque<std::pair<std::string, std::string>> descriptions_;  // By path, oldest first.
  std::deque<std::pair<std::string, SaveState>> save_states_;     // Likewise.

  std::mutex snapshot_mutex_;                       // One snapshot at a time.
  std::map<std::string, Snapshot> last_snapshots_;  // By job.
  std::mutex retention_mutex_;
  IncidentRetention retention_;
  std::thread thread_;
};

}  // namespace rocesniff::store
