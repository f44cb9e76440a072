#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "rocesniff/analysis/table/flow_table.h"
#include "rocesniff/analysis/table/share.h"
#include "rocesniff/analysis/totals.h"

namespace rocesniff::analysis {

// Chooses the flows that have metric series of their own. A series counts only what its flow does while it has it, so
// no packet is both there and in `other`. It outlives its flow, for the QP number may be used again.
class SeriesTable {
 public:
  // What a flow has on its side besides its rate.
  enum class Claim : std::uint8_t { kNone, kCongested, kTroubled };

  SeriesTable(FlowTable& flows, Budget& budget);

  // At a flow's first packet.
  void admit(Slot slot, Nanos now);
  // Gives the flow a series if one is free, or is held by a much lesser flow.
  void offer(Slot slot, Claim claim, Nanos now);
  // Before a flow is erased.
  void release(Slot slot);
  // `all` is what the whole port has counted.
  void fill(Snapshot& out, const SeriesCounts& all, Nanos now);

 private:
  struct Entry {
    FlowSeries shown;
    SeriesCounts taken;  // The flow's own counts when they were last added to `shown`.
    Slot slot = kNoSlot;
    Claim claim = Claim::kNone;
    Nanos claim_time = 0;
    Nanos release_time = 0;
  };
  struct Standing {
    Claim claim = Claim::kNone;
    double rate = 0;

    auto operator<=>(const Standing&) const = default;
  };
  // Each new series is one more for Prometheus to keep, so they change hands at a bounded rate.
  struct Allowance {
    double left = 0;
    Nanos time = kNever;
  };

  void add(Slot slot);
  void attach(std::uint32_t at, Slot slot);
  void retire(std::uint32_t at);
  void collect(Entry& entry);
  bool displace(const Standing& newcomer, Nanos now);
  Standing standing(const Entry& entry, Nanos now) const;
  std::uint32_t weakest(Nanos now) const;

  FlowTable& flows_;
  Share share_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<FlowKey, std::uint32_t, FlowKeyHash> by_key_;
  absl::flat_hash_map<FlowKey, SeriesCounts, FlowKeyHash> retired_;  // One that returns carries on from here.
  SeriesCounts in_series_;
  Standing bar_;  // The weakest holder's, as of bar_time_.
  Nanos bar_time_ = kNever;
  std::array<Allowance, 3> allowances_;  // By Claim.
};

}  // namespace rocesniff::analysis
