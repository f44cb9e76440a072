#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <vector>

#include "rocesniff/analysis/budget.h"
#include "rocesniff/analysis/flows/events.h"
#include "rocesniff/analysis/totals.h"
#include "rocesniff/base/token_bucket.h"

namespace rocesniff::analysis {

// Chooses the flows that have metric series of their own. A series counts only what its flow does while it has it, so
// no packet is both there and in `other`. It outlives its flow, for the QP number may be used again.
class SeriesTable final : public Listener {
 public:
  SeriesTable(const FlowTable& flows, const Timeline& timeline, Budget& budget);

  // `all` is what the whole port has counted.
  void fill(Snapshot& out, const SeriesCounts& all);

  // A DC initiator is one flow, though it sends to many QPs. So its requests go to their series one by one.
  void add_dc_request(const wire::Frame& frame, const wire::Packet& packet, bool resent);

  void on_first_packet(const FlowView& flow) override { admit(flow); }
  void on_review(const FlowView& flow) override { offer(flow, Claim::kNone); }
  void on_progress(const FlowView& flow) override { offer(flow, Claim::kNone); }
  void on_congestion_signal(const FlowView& flow, std::uint64_t /*earlier*/) override {
    offer(flow, Claim::kCongested);
  }
  void on_trouble(const FlowView& flow) override { offer(flow, Claim::kTroubled); }
  void on_end(const FlowView& flow) override;

 private:
  // What a flow has on its side besides its rate.
  enum class Claim : std::uint8_t { kNone, kCongested, kTroubled };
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
  struct KeyHash {
    std::size_t operator()(const FlowKey& key) const { return hash_flow(key); }
  };

  // Null if the flow has no series. It gets one that is free, or that it had before.
  Entry* admit(const FlowView& flow);
  // It may also take one from a much lesser flow.
  void offer(const FlowView& flow, Claim claim);
  Entry& add(const FlowKey& labels);
  Entry& add(const FlowView& flow);
  void attach(Entry& entry, const FlowView& flow);
  void collect(Entry& entry);
  void retire(std::size_t at);
  bool displace(const Standing& newcomer);
  Standing standing(const Entry& entry) const;
  std::size_t weakest() const;

  const FlowTable& flows_;
  const Timeline& timeline_;
  Share share_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<FlowKey, std::size_t, KeyHash> by_labels_;
  RecentMap<SeriesCounts> retired_{4096};  // One that returns carries on from here.
  SeriesCounts in_series_;
  Standing bar_;  // The weakest holder's, as of bar_time_.
  Nanos bar_time_ = kNever;
  // Each new series is one more for Prometheus to keep, so they change hands at a bounded rate. By Claim.
  std::array<TokenBucket, 3> displacements_;
};

// The latency of a bounded number of peers. When there are more, the slowest stay.
class PeerLatencies final : public Listener {
 public:
  static constexpr std::size_t kMostPeers = 64;

  PeerLatencies(const FlowTable& flows, const Timeline& timeline) : timeline_(timeline), taken_(flows) {
    peers_.reserve(kMostPeers);
  }

  void fill(Snapshot& out) const;
  void on_review(const FlowView& responder) override;

 private:
  struct Peer {
    PeerLatency shown;
    Nanos recent = 0;
    Nanos time = 0;
  };

  const Timeline& timeline_;
  SideTable<Latency> taken_;
  std::vector<Peer> peers_;
  TokenBucket displacements_{0.1, kMostPeers};
};

}  // namespace rocesniff::analysis
