#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "rocesniff/analysis/follow/ended.h"
#include "rocesniff/analysis/follow/handshakes.h"
#include "rocesniff/analysis/follow/unpaired.h"
#include "rocesniff/analysis/judge/book.h"
#include "rocesniff/analysis/judge/receivers.h"
#include "rocesniff/analysis/table/flow_table.h"
#include "rocesniff/analysis/table/paths.h"
#include "rocesniff/analysis/table/series.h"
#include "rocesniff/analysis/table/tally.h"
#include "rocesniff/analysis/tracker.h"

namespace rocesniff::analysis {

// All the state of one port's tracker. The rules in follow/ and judge/ are functions over it.
struct Context {
  Context(Settings initial, std::shared_ptr<Budget> shared, Tracker::Keep keep);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  Flow& flow(Slot slot) const { return flows.flow(slot); }
  Detail& detail(Slot slot) const { return flows.detail(slot); }
  // The flow that goes the other way, or null.
  Flow* peer(Slot slot) const { return flow(slot).paired() ? &flow(flow(slot).peer) : nullptr; }
  const Thresholds& limits() const { return settings.thresholds; }
  std::uint64_t frame() const { return totals.frames; }
  bool blind_since(Nanos time) const { return thinned || blind_time >= time; }

  // The flow's own packets, and those that it answers, which need no pairing to be named.
  Subject sent_by(Slot slot) const;
  Subject answered_by(Slot slot) const;
  void report(Slot slot, const Sign& sign);
  void report_answered(Slot slot, const Sign& sign);
  // Whether answers to packets going this way would be seen about as surely as the packets themselves.
  bool answers_are_covered(wire::Direction direction) const;
  void review_by(Slot slot, Nanos time) const;
  // Makes the flow a candidate for a series; call it before counting what went wrong.
  void note_trouble(Slot slot, SeriesTable::Claim claim = SeriesTable::Claim::kTroubled) {
    series.offer(slot, claim, now);
  }

  Nanos now = 0;  // Of the current packet, or tick.
  Nanos to_system = 0;
  Nanos sight_regained = kNever;  // The first and last times in the latest batch that was marked blind.
  Nanos blind_time = kNever;
  Nanos restart_time = kNever;
  bool thinned = false;
  std::uint8_t tag_flags = 0;  // For the current packet.
  std::optional<double> rx_coverage;
  std::optional<double> tx_coverage;
  Settings settings;
  std::shared_ptr<Budget> budget;

  FlowTable flows;
  Share flow_share;
  Slot eviction_hand = 0;
  std::uint64_t last_id = 0;
  Paths paths;
  Unpaired unpaired;
  std::vector<HostQp> host_qps;
  Handshakes handshakes;
  Receivers receivers;
  std::optional<Ended> ended;

  Totals totals;  // Without the part that is in `tally`.
  Tally tally;
  SeriesTable series;
  FindingBook book;
};

}  // namespace rocesniff::analysis
