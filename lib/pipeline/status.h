#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/totals.h"
#include "rocesniff/analysis/verdict.h"
#include "rocesniff/base/time.h"
#include "rocesniff/host/mad_trace.h"
#include "rocesniff/host/port_counters.h"
#include "rocesniff/host/qp_owners.h"
#include "rocesniff/pipeline/card_errors.h"
#include "rocesniff/pipeline/port_traffic.h"
#include "rocesniff/store/store.h"
#include "rocesniff/wire/address_book.h"

namespace rocesniff::pipeline {

enum class PortState {
  kCapturing,
  kWaiting,   // The device is absent or has failed, and will be tried again.
  kLinkDown,  // Attached, and waiting for the link.
  kPaused,    // By a user.
  kGuarded,   // Detached by the guard.
  kEnded,     // The end of a file, or of the run.
};

// "capturing", "waiting", "link_down", "paused", "guarded" or "ended".
constexpr std::string_view name(PortState state) {
  constexpr std::string_view kNames[] = {"capturing", "waiting", "link_down", "paused", "guarded", "ended"};
  return kNames[static_cast<int>(state)];
}

// How a port's source is doing. Counts carry on across reopens.
struct CaptureStatus {
  PortState state = PortState::kWaiting;
  std::string reason;                 // Why it is not capturing, with the fix if there is one.
  std::optional<Nanos> paused_until;  // System time; absent for a pause with no end.
  bool live = true;                   // False for a file or a pipe.
  std::string description;            // Card, link, queue and clock.
  std::string netdev;
  std::string sysfs_path;
  std::vector<wire::Address> own_addresses;  // GIDs and LIDs, as of when it was last open.
  std::string mode;                          // In force: "auto", "full" or "headers"; empty until it first opens.
  bool slicing = false;
  bool hardware_clock = false;
  std::size_t queue_depth = 0;
  std::optional<std::uint64_t> dropped;  // Absent if the source gives no count.
  bool dropped_is_upper_bound = false;
  std::uint64_t oversized = 0;
  std::optional<std::uint64_t> pcie_bytes;  // Of copies and completions. Only a card counts them.
  std::optional<double> pcie_budget;        // Bytes a second. Absent if there is no bound.
  std::uint64_t reopens = 0;
  Nanos serviced_at = 0;  // When the source last gave these figures, on the steady clock.

  bool up() const { return state == PortState::kCapturing; }
  bool attached() const { return up() || state == PortState::kLinkDown; }
  bool paused() const { return state == PortState::kPaused || state == PortState::kGuarded; }
};

// RDMA packets seen over those that the port counted, in the last few seconds. Absent without a port counter.
struct Coverage {
  static constexpr double kNearlyWhole = 0.95;

  std::optional<double> rx;
  std::optional<double> tx;
  // Frames on the wire for other functions of the card, as with SR-IOV. They count as missed above, and not below.
  std::uint64_t other_functions = 0;
  std::optional<double> own_rx;
  std::optional<double> own_tx;

  bool partial() const { return rx.value_or(1) < kNearlyWhole || tx.value_or(1) < kNearlyWhole; }
};

struct PortStatus {
  std::string device;
  int port = 1;
  CaptureStatus capture;
  std::shared_ptr<const analysis::Snapshot> traffic;     // Never null. Its findings include those of port counters.
  std::shared_ptr<const host::CounterReading> counters;  // Never null.
  std::shared_ptr<const wire::AddressBook> addresses;    // Who is behind each LID; null until something is learned.
  Coverage coverage;
  Coverage overall_coverage;  // Since the start.
  bool partial = false;       // Counts of packets are too low: coverage is poor, or frames were lately dropped.
  PortTraffic carried;        // Right whatever the coverage.
  store::PortCounts writes;   // With files on, they add up to the packets of `traffic`.
  std::shared_ptr<const CardErrors> card_errors = std::make_shared<CardErrors>();  // Never null.
  std::optional<std::uint64_t> workload_drops;  // out_of_buffer without the sniffer's share, while that is known.
  std::uint64_t guard_trips = 0;
  bool tx_icrc_unchecked = false;     // This card's copies of transmitted frames cannot be checked.
  bool evidence_only = false;         // It is overloaded, so healthy connections' data is followed and not kept.
  analysis::Verdict verdict;          // Of the last few seconds.
  analysis::Verdict overall_verdict;  // Since the start.
  std::optional<Nanos> whole_since;   // No packet is known to have been missed since this system time.
};

struct LoggedFinding {
  std::uint64_t sequence = 0;  // Rises with every change to any finding.
  std::string device;
  int port = 1;
  analysis::Finding finding;
  std::string incident;                      // The pcap file; empty if none was saved.
  std::shared_ptr<const host::Owner> owner;  // Of the local QP; null if not known.
};

// The latest form of each finding, in order of `sequence`.
using FindingList = std::vector<std::shared_ptr<const LoggedFinding>>;

struct DiskStatus {
  bool files = false;  // Whether packets are being written at all.
  bool incidents = false;
  std::string folder;  // Absolute; empty without one.
  std::uint64_t budget = 0;
  store::WriterStatus writer;
  store::RecorderStatus recorder;
};

// The whole daemon at one moment. Immutable, and made anew about ten times a second.
struct Status {
  static constexpr std::size_t kMostFindings = 1024;

  std::uint64_t generation = 0;  // Rises with each Status.
  Nanos time = 0;                // System time.
  Nanos started = 0;
  bool responsive = true;  // False while the packet path or a port's supervisor is stuck.
  Nanos cpu_time = 0;
  double cpu_budget = 0;
  std::vector<PortStatus> ports;  // A port keeps its place for good.
  DiskStatus disk;
  std::shared_ptr<const FindingList> findings;         // Never null. When full, those that are over go first.
  std::shared_ptr<const host::OwnerTable> owners;      // Never null.
  std::shared_ptr<const host::MadCounts> traced_mads;  // Null unless they are being counted.

  // Of the last few seconds, on all ports.
  analysis::Verdict verdict() const;
  bool all_ended() const;
  // Some port misses frames.
  bool partial() const;
};

// Which end of a connection is this host's. With no known direction, `near` is `a`.
struct Sides {
  explicit Sides(const analysis::Connection& connection);

  bool known;
  const analysis::Endpoint* near;
  const analysis::Endpoint* far;
};

// Who holds the local end of a connection; null if neither end is known to be local.
const host::OwnedQp* find_owner(const host::OwnerTable& owners, std::string_view device, int port,
                                const analysis::Endpoint& local, const analysis::Endpoint& remote);
const host::OwnedQp* find_owner(const host::OwnerTable& owners, const PortStatus& port,
                                const analysis::Connection& connection);

}  // namespace rocesniff::pipeline
