#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "rocesniff/analysis/duplicates/duplicate_filter.h"
#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/analysis/prediction/header_predictor.h"
#include "rocesniff/analysis/runs.h"
#include "rocesniff/analysis/series.h"
#include "rocesniff/analysis/tally.h"
#include "rocesniff/analysis/tracker.h"
#include "rocesniff/analysis/transport/connections.h"
#include "rocesniff/analysis/transport/storage_commands.h"

namespace rocesniff::analysis {

// Takes packets through the stages, and keeps their clock. Only Tracker uses it.
class Tracker::Stages {
 public:
  Stages(Settings initial, std::shared_ptr<Budget> shared, Keep keep);
  ~Stages() { --budget->trackers; }

  Timeline& timeline() { return connections.state().timeline; }
  const FlowTable& flows() { return connections.state().flows; }
  Listeners& listeners() { return connections.state().listeners; }

  void consume(std::span<const wire::Frame> frames, std::span<const wire::Packet> packets, std::span<Tag> tags);
  // With `evidence`, which has room for all frames, only those that are not healthy bulk data come out. Returns how
  // many.
  std::size_t predict(std::span<const wire::Frame> frames, const Decode& decode, wire::Packet* packets, Tag* tags,
                      wire::Frame* evidence);
  // Brings every flow up to date. Anything that reads or changes flows from outside must call it first.
  void close_runs() { runs_.close_all(); }
  bool can_predict();

  void apply_settings();
  // The tracker's clock is the source's, set once to system time, so that it runs on across sources.
  Nanos own_time(Nanos source_time);
  void tick_rules();
  void write_totals(Totals& totals);
  Connection in_system_time(Connection connection) const;

  Settings settings;
  std::shared_ptr<Budget> budget;
  Connections connections;
  StorageCommands commands;
  CaptureQuality capture;
  FindingAggregator findings;
  SeriesTable series;
  PeerLatencies peers;
  SourceClock clock;
  Nanos system_offset = 0;
  Nanos to_system = 0;
  wire::Bytes to_prefetch;
  bool blind = false;
  std::uint64_t blind_spells = 0;

 private:
  using Entry = HeaderPredictor::Entry;
  using Probe = HeaderPredictor::Probe;

  void begin_batch(std::span<const wire::Frame> frames);
  void end_chunk(std::size_t frames);

  template <bool Prefetch>
  void follow_chunk(const wire::Frame* frames, const wire::Packet* packets, std::size_t count, Tag* tags);
  void prefetch_flow(Slot slot, const wire::Packet& packet);
  void prefetch_peer(Slot slot, const wire::Packet& packet);
  bool follow_expected(Slot slot, std::uint32_t hash, const wire::Frame& frame, const wire::Packet& packet,
                       const wire::OpcodeInfo& info, Tag& tag);
  Tag follow_any(std::uint32_t hash, const wire::Frame& frame, const wire::Packet& packet);
  bool storage_wants(const Tag& tag, const wire::Packet& packet) {
    return connections.state().storage.wants(tag.slot, packet.opcode);
  }

  template <bool EvidenceOnly>
  std::size_t predict_chunk(const wire::Frame* frames, std::size_t count, const Decode& decode, wire::Packet* packets,
                            Tag* tags, wire::Frame* evidence);
  // These three take a frame that continues no run, and return whether it is to be kept.
  template <bool EvidenceOnly>
  bool follow_known(Entry& entry, const wire::Frame& frame, const Decode& decode, wire::Packet& packet, Tag& tag);
  template <bool EvidenceOnly>
  bool follow_ack(Entry& entry, const wire::Frame& frame, const Decode& decode, wire::Packet& packet, Tag& tag);
  bool follow_decoded(const wire::Frame& frame, const Decode& decode, wire::Packet& packet, Tag& tag);
  void remember_in_run(const Entry& entry, const wire::Frame& frame);
  void run_on(Entry& entry, const wire::Frame& frame, const wire::Packet& packet, Tag& tag);
  bool close_run_of_storage(Slot slot, const wire::Packet& packet);
  std::size_t decode_and_sift(std::span<const wire::Frame> frames, const Decode& decode, wire::Packet* packets,
                              Tag* tags, wire::Frame* evidence);
  bool is_bulk(Slot slot);
  bool is_evidence(const Flow& flow, const wire::Packet& packet);

  HeaderPredictor predictor_;
  std::size_t last_read_ = 0;  // Of the last frame in a run.
  DuplicateFilter duplicates_;
  Tally tally_;
  Runs runs_{connections, tally_, clock};
  // In a merged file, copies may begin at any packet. There is also time to measure a congested flow packet by packet.
  const bool follows_file_;
  std::vector<std::unique_ptr<Rule>> rules_;
  Nanos tick_time_ = kNever;
  std::optional<Nanos> last_frame_time_;
  Nanos first_time_ = kNever;  // Of RDMA packets.
  Nanos last_time_ = kNever;
};

}  // namespace rocesniff::analysis
