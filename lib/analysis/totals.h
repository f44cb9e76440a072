#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/flows/transport_counts.h"
#include "rocesniff/base/time.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

// Indexed by wire::Direction: rx, tx, unknown.
using ByDirection = std::array<std::uint64_t, 3>;

inline std::uint64_t sum(const ByDirection& counts) { return counts[0] + counts[1] + counts[2]; }

// The most that any one millisecond held. Each figure has a millisecond of its own.
struct Peak {
  std::uint64_t bytes = 0;
  std::uint64_t ce = 0;
  std::uint64_t cnp = 0;
};

struct MadCount {
  std::uint8_t management_class = 0;
  std::uint8_t method = 0;
  std::uint64_t count = 0;
};

// All that one port has seen. Only `flows` and `recent_peak` ever fall.
struct Totals : TransportCounts {
  static constexpr std::size_t kMostMadCounts = 64;

  std::uint64_t frames = 0;  // packets + non_rdma + malformed
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;     // Of packets, as whole frames.
  std::uint64_t non_rdma = 0;  // Pause frames included.
  std::uint64_t malformed = 0;
  std::array<ByDirection, 256> packets_by_opcode{};
  std::array<ByDirection, 256> bytes_by_opcode{};
  ByDirection packets_by_direction{};
  std::array<ByDirection, 3> icrc{};  // By wire::Icrc.
  std::array<ByDirection, 4> ecn{};   // By wire::Ecn, with FECN as CE. A mirror's copy adds no CE.
  ByDirection cnp{};
  std::vector<MadCount> mads;
  std::uint64_t other_mads = 0;                 // Beyond kMostMadCounts, or cut before their header.
  std::array<std::uint64_t, 8> pause_frames{};  // By priority.

  std::vector<storage::TargetSummary> storage_targets;
  std::uint64_t storage_not_judged = 0;  // SENDs.

  std::uint64_t flows = 0;  // Tracked now.
  std::uint64_t blind_spells = 0;
  std::array<std::uint64_t, kKindCount> findings{};  // By Kind.
  std::uint64_t findings_left_out = 0;               // For want of room.

  Peak recent_peak;      // Of the last minute or a little more, so that every scraper sees it.
  Peak peak;             // Ever.
  Nanos first_time = 0;  // Of packets, in system time; 0 while there is none.
  Nanos last_time = 0;

  std::uint64_t count(wire::Icrc result) const { return sum(icrc[static_cast<std::size_t>(result)]); }
  std::uint64_t count(wire::Ecn codepoint) const { return sum(ecn[static_cast<std::size_t>(codepoint)]); }
};

// What the per-QP metrics count. Only CNPs are charged to another flow than their own: the one that they slow.
struct SeriesCounts {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;
  std::uint64_t cnp = 0;
  std::uint64_t ce = 0;
  std::uint64_t icrc_errors = 0;
  std::uint64_t resent = 0;
  std::uint64_t naks = 0;
};

struct FlowSeries {
  wire::Address src;
  wire::Address dst;
  std::uint32_t qp = 0;                 // The destination's.
  std::optional<std::uint32_t> src_qp;  // Once paired.
  wire::Direction direction = wire::Direction::kUnknown;
  SeriesCounts counts;
};

// How long a peer takes to answer this host, or with no known direction, any host.
struct PeerLatency {
  wire::Address peer;
  Latency latency;
};

struct ActiveFinding {
  std::uint64_t id = 0;
  Kind kind = Kind::kPacketLoss;
  Severity severity = Severity::kInfo;
  wire::Address peer;
};

// One consistent view of a port. Filling it again reuses its storage.
struct Snapshot {
  Totals totals;
  std::vector<FlowSeries> series;
  SeriesCounts other;  // What was counted while its flow had no series.
  std::vector<PeerLatency> peers;
  std::vector<ActiveFinding> active_findings;
};

}  // namespace rocesniff::analysis
