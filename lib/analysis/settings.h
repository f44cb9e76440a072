#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::analysis {

// threshold_table() says what each means. Durations are in nanoseconds.
struct Thresholds {
  double loss_events = 1;
  double silent_retries = 3;
  double silent_time = 100 * kMillisecond;
  double timeout_silence = 500 * kMicrosecond;
  double nak_patience = 50 * kMillisecond;
  double rnr_naks = 3;
  double rnr_stall = 10 * kMillisecond;
  double needless_resends = 2;
  double connect_retries = 2;
  double connect_loops = 5;
  double short_connection = 15 * kSecond;
  double congestion_signals = 10;
  double congestion_share = 0.01;
  double congestion_slowdown = 0.3;
  double incast_senders = 4;
  double incast_share = 0.1;
  double unanswered_marks = 5;
  double bulk_bytes = 8 * 1024;
  double mismatch_bytes = 32 * 1024;
  double single_path_qps = 4;
  double icrc_errors = 1;
  double least_coverage = 0.5;
  double quiet_time = 60 * kSecond;
  double pause_share = 0.05;
  double pause_frames = 1000;
  double link_flaps = 1;
  double physical_errors = 10;
  double ack_timeouts = 5;
};

struct ThresholdInfo {
  enum class Unit { kCount, kShare, kDuration, kSize };

  std::string_view name;
  double Thresholds::*field;
  Unit unit;
  std::string_view help;

  // As a user would type it; value_in({}) is the default.
  std::string value_in(const Thresholds& thresholds) const;
};

std::span<const ThresholdInfo> threshold_table();

// Findings that match are neither reported nor counted. What is left out matches everything.
struct MuteRule {
  std::optional<Kind> kind;
  std::optional<wire::Address> peer;
};

// What can change while a tracker runs. The methods take what users type, and throw UsageError.
struct Settings {
  Thresholds thresholds;
  std::vector<MuteRule> mutes;
  std::uint64_t expected_dscps = 0;  // A bit for each; 0 expects nothing.

  void set_threshold(std::string_view assignment);  // "NAME=VALUE"
  void mute(std::string_view rule);                 // "KIND", "PEER" or "KIND@PEER"
  void expect_dscp(std::string_view list);          // "26" or "24,26"

  bool muted(Kind kind, const std::optional<wire::Address>& peer) const;
};

// A number of things that the trackers of all ports draw on. Any thread.
class Quota {
 public:
  explicit Quota(std::size_t limit) : limit_(limit) {}

  std::size_t limit() const { return limit_; }
  bool take() {
    std::size_t used = used_.load(std::memory_order_relaxed);
    while (used < limit_) {
      if (used_.compare_exchange_weak(used, used + 1, std::memory_order_relaxed)) return true;
    }
    return false;
  }
  void give_back(std::size_t count = 1) { used_.fetch_sub(count, std::memory_order_relaxed); }
  std::size_t left() const { return limit_ - used_.load(std::memory_order_relaxed); }
  // What trackers with less than an equal part have been refused. Those with more then give some back.
  std::size_t wanted() const { return wanted_.load(std::memory_order_relaxed); }
  void change_wanted(std::size_t from, std::size_t to) { wanted_.fetch_add(to - from, std::memory_order_relaxed); }

 private:
  std::size_t limit_;
  std::atomic<std::size_t> used_{0};
  std::atomic<std::size_t> wanted_{0};
};

inline constexpr std::size_t kDefaultMaxFlows = 262'144;
inline constexpr std::size_t kDefaultMaxSeries = 250;

// Shared by the trackers of all ports.
struct Budget {
  explicit Budget(std::size_t max_flows = kDefaultMaxFlows, std::size_t max_series = kDefaultMaxSeries)
      : flows(max_flows), series(max_series) {}

  std::uint64_t next_finding_id() { return last_finding_id.fetch_add(1, std::memory_order_relaxed) + 1; }

  Quota flows;
  Quota series;
  std::atomic<std::size_t> trackers{0};
  std::atomic<std::uint64_t> last_finding_id{0};
};

}  // namespace rocesniff::analysis
