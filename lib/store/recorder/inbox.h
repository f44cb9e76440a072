#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/base/ring.h"
#include "rocesniff/base/wakeup.h"
#include "rocesniff/store/file_name.h"
#include "rocesniff/store/journal/block.h"
#include "rocesniff/store/recorder/excerpt.h"

// What passes between the threads that open incidents and the one that saves them. Nothing here locks or waits.
namespace rocesniff::store {

// An incident on its way to the disk.
struct PendingIncident {
  FileName name;
  std::string path;
  const PortJournalState* port_state = nullptr;
  std::vector<analysis::Finding> findings;
  std::vector<analysis::ConnectionRef> connections;  // With none, it is about the port, and gets its last packets.
  bool first_of_storm = false;
  bool draft = false;  // A copy of one that is still open.
  std::uint64_t skipped_findings = 0;
  std::size_t limit = 0;  // Bytes of packets.
  Excerpt packets;
};

// A snapshot asks a tracker thread for a copy of its history.
struct HistoryRequest {
  explicit HistoryRequest(std::size_t limit) : packets(limit) {}

  Excerpt packets;
  std::atomic<bool> done{false};
};

// Shared by all ports.
struct Inbox {
  static constexpr std::size_t kMostPending = 32;

  std::string folder;
  Wakeup wakeup;
  std::atomic<std::size_t> pending_limit{0};      // Bytes of packets in one.
  std::atomic<std::size_t> pending_incidents{0};  // Open or waiting to be saved.
  std::atomic<std::uint64_t> merged{0};
  std::atomic<std::uint64_t> skipped{0};
};

// One for each port.
struct PortQueues {
  explicit PortQueues(const PortJournalState& its_port) : port_state(its_port) {}

  const PortJournalState& port_state;
  Ring<std::shared_ptr<PendingIncident>> finished{2 * Inbox::kMostPending};  // And a draft of each.
  Ring<std::shared_ptr<HistoryRequest>> requests{4};
};

}  // namespace rocesniff::store
