#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "rocesniff/analysis/budget.h"
#include "rocesniff/analysis/findings/cause.h"
#include "rocesniff/analysis/flows/events.h"
#include "rocesniff/analysis/totals.h"

namespace rocesniff::analysis {

// All the evidence of one kind about one host, until it stops coming.
struct OpenFinding {
  Finding finding;     // Without words, and on the tracker's clock. Its id is 0 while it is below its threshold.
  const Cause* cause;  // The gravest, then the most frequent. The facts are its latest.
  Facts facts;
  Nanos facts_time = kNever;
  absl::InlinedVector<std::pair<const Cause*, std::uint64_t>, 8> evidence_by_cause;
  std::array<std::uint64_t, 3> places{};  // By Where.
  std::uint64_t affected = 0;
  std::uint64_t packets = 0;
  Endpoint from;
  Endpoint to;
  wire::Address host;
  wire::Direction direction = wire::Direction::kUnknown;
  bool slight = true;
  bool several_sources = false;
  bool several_destinations = false;
  std::uint64_t dead = 0;  // Connections that it has called dead, and those that came back.
  std::uint64_t revived = 0;
  std::uint64_t serial = 0;
  bool changed = false;  // Since it was last taken.
  bool queued = false;
  Nanos taken_time = kNever;

  bool recovered() const { return revived > 0 && revived >= dead; }
  double share() const {
    return static_cast<double>(affected) / static_cast<double>(std::max(packets, std::uint64_t{1}));
  }
};

Subject subject_of(const FlowView& flow);

// Merges evidence into findings, and hands those out at a bounded rate. It allocates only for a new finding.
class FindingAggregator final : public Listener {
 public:
  FindingAggregator(const Settings& settings, Budget& budget, const FlowTable& flows, const Timeline& timeline)
      : settings_(settings), budget_(budget), timeline_(timeline), named_(flows) {}

  void report(const FlowView& flow, const Evidence& evidence);
  void report(const Subject& subject, const Evidence& evidence) { record(subject, evidence, 0); }
  // More packets that the finding is about, with nothing wrong. They do not prolong it.
  void add_packets(Kind kind, const Subject& subject, std::uint64_t packets);
  // A connection that a finding calls dead, or one that has come back.
  void note_dead(Kind kind, const Subject& subject);
  void note_revived(Kind kind, const Subject& subject);
  // The number of the open finding that such evidence would join, or 0. Later findings have higher ones.
  std::uint64_t serial_of(Kind kind, const Subject& subject);
  bool names(Kind kind, const FlowView& flow);

  void note_outage(const PortOutage& outage, Nanos to_system);
  // Ends findings that have had no evidence for a while or are now muted, and queues those that grew.
  void age();
  void queue_changed();
  void take(std::vector<Finding>& out, std::size_t most, Nanos to_system);
  std::vector<Finding> all(Nanos to_system) const;
  void list_active(std::vector<ActiveFinding>& out) const;
  void write_to(Totals& totals) const;

  void on_paired(const FlowView& flow, std::uint64_t vanished_id) override;

 private:
  using Key = std::pair<Kind, wire::Address>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const { return key.second.hash() + index(key.first) * 0x9e3779b97f4a7c15; }
  };
  // The kinds that have named a flow, and the newest finding at the last time.
  struct Named {
    std::uint64_t kinds = 0;
    std::uint64_t serial = 0;
  };
  using Findings = std::map<std::uint64_t, OpenFinding>;  // By serial.

  static Key key_for(Kind kind, const Subject& subject);
  OpenFinding* find(Kind kind, const Subject& subject);
  std::uint64_t last_named(Kind kind, const FlowView& flow);
  void record(const Subject& subject, const Evidence& evidence, std::uint64_t named_up_to);
  bool expired(const OpenFinding& open, Nanos now) const;
  std::optional<Severity> severity_of(const Cause& cause, const OpenFinding& open) const;
  void assess(OpenFinding& open);
  void enqueue(OpenFinding& open);
  void close(OpenFinding& open);

  const Settings& settings_;
  Budget& budget_;
  const Timeline& timeline_;
  SideTable<Named> named_;
  Findings findings_;
  absl::flat_hash_map<Key, OpenFinding*, KeyHash> active_;
  std::array<std::size_t, kKindCount> active_by_kind_{};
  std::deque<std::uint64_t> queue_;
  std::array<std::deque<std::uint64_t>, 2> over_;  // Those of severity info, and the others.
  std::deque<PortOutage> outages_;
  std::uint64_t last_serial_ = 0;
  std::array<std::uint64_t, kKindCount> raised_{};
  std::uint64_t left_out_ = 0;
};

}  // namespace rocesniff::analysis
