#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "rocesniff/analysis/judge/cause.h"
#include "rocesniff/analysis/table/basics.h"
#include "rocesniff/analysis/tracker.h"

namespace rocesniff::analysis {

// What a cause's words may quote. The views are of constants.
struct Facts {
  std::uint32_t psn = 0;
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  Nanos duration = 0;
  double rate_before = 0;
  double rate_after = 0;
  std::string_view note;
  std::string_view remark;
  std::uint64_t service_id = 0;
  Service service;
};

// One sign of trouble. With a count of 0 it only adds to a finding that is there.
struct Sign {
  const Cause* cause;
  std::uint64_t count = 1;
  std::optional<Nanos> since;  // Both are the time of the current packet, unless given.
  std::optional<Nanos> until;
  std::array<std::uint64_t, 2> frames{};  // 0 is none.
  std::optional<Where> where;
  Nanos cost = 0;
  bool slight = false;  // A finding with only such signs stays at info.
  Facts facts;
};

// The traffic that a sign is about.
struct Subject {
  Endpoint from;
  Endpoint to;
  wire::Direction direction = wire::Direction::kUnknown;
  std::optional<ConnectionRef> connection;
  Nanos last_named = kNever;  // When this kind of finding last named the connection.
};

// All the signs of one kind about one host, until they stop.
struct Case {
  Finding finding;     // Without words, and on the tracker's clock. Its id is 0 while it is below its threshold.
  const Cause* cause;  // The gravest, then the most frequent. The facts are its latest.
  Facts facts;
  Nanos facts_time = kNever;
  absl::InlinedVector<std::pair<const Cause*, std::uint64_t>, 4> signs_by_cause;
  std::array<std::uint64_t, 3> places{};  // By Where.
  Endpoint from;
  Endpoint to;
  wire::Address host;
  wire::Direction direction = wire::Direction::kUnknown;
  bool slight = true;
  bool several_sources = false;
  bool several_destinations = false;
  std::uint64_t broken = 0;  // Connections that it has called dead, and those that came back.
  std::uint64_t mended = 0;
  Nanos opened = 0;

  bool changed = false;  // Since it was last taken.
  bool queued = false;
  Nanos taken_time = kNever;

  bool recovered() const { return mended > 0 && mended >= broken; }
};

// Merges signs into findings, and hands those out at a bounded rate.
class FindingBook {
 public:
  FindingBook(const Settings& settings, Budget& budget) : settings_(settings), budget_(budget) {}

  void record(const Subject& subject, const Sign& sign, Nanos now);
  bool is_open(Kind kind, const Subject& subject) const { return active_.contains(key_for(kind, subject)); }
  // A connection that a finding calls dead, or one that has come back.
  void note_broken(Kind kind, const Subject& subject);
  void note_mended(Kind kind, const Subject& subject);
  // Two flows have become one connection.
  void merge_connections(std::uint32_t kinds, std::uint64_t vanished_id, const ConnectionRef& merged);
  void note_outage(const PortOutage& outage, Nanos to_system);
  // Ends findings that have had no sign for a while or are now muted, and queues those that grew.
  void age(Nanos now);
  void queue_changed();

  void take(std::vector<Finding>& out, std::size_t most, Nanos now, Nanos to_system);
  std::vector<Finding> all(Nanos to_system) const;
  void list_active(std::vector<ActiveFinding>& out) const;
  void write_to(Totals& totals) const;

 private:
  using Key = std::pair<Kind, wire::Address>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const { return key.second.hash() + index(key.first) * 0x9e3779b97f4a7c15; }
  };
  using Cases = std::map<std::uint64_t, Case>;  // In the order they were opened.

  static Key key_for(Kind kind, const Subject& subject);
  bool expired(const Case& record, Nanos now) const;
  std::optional<Severity> severity_of(const Cause& cause, std::uint64_t count) const;
  void assess(Cases::iterator at);
  void enqueue(Cases::iterator at);
  Cases::iterator close(Cases::iterator at);

  const Settings& settings_;
  Budget& budget_;
  Cases cases_;
  absl::flat_hash_map<Key, Cases::iterator, KeyHash> active_;
  std::array<std::size_t, kKindCount> active_by_kind_{};
  std::deque<std::uint64_t> queue_;
  std::array<std::deque<std::uint64_t>, 2> over_;  // Those of severity info, and the others.
  std::deque<PortOutage> outages_;
  std::uint64_t opened_ = 0;
  std::array<std::uint64_t, kKindCount> raised_{};
  std::uint64_t left_out_ = 0;
};

}  // namespace rocesniff::analysis
