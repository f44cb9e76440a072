#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/analysis/budget.h"
#include "rocesniff/analysis/finding.h"
#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::analysis {

// threshold_table() says what each means. Durations are in nanoseconds.
struct Thresholds {
  double loss_events = 1;
  double loss_rate = 0.00001;
  double loss_stall = 10 * kMillisecond;
  double bad_path_losses = 5;
  double slow_peer_factor = 4;
  double slow_peer_time = kSecond;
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
  double storage_slow = kSecond;
  double storage_stall = 5 * kSecond;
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

}  // namespace rocesniff::analysis
