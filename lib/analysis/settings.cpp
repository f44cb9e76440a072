#include "rocesniff/analysis/settings.h"

#include <fmt/core.h>

#include <cmath>

#include <algorithm>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

using Unit = ThresholdInfo::Unit;

constexpr ThresholdInfo kThresholdTable[] = {
    {"loss_events", &Thresholds::loss_events, Unit::kCount, "losses towards one peer that make packet_loss"},
    {"loss_rate", &Thresholds::loss_rate, Unit::kShare, "losses for each packet that make packet_loss a warning"},
    {"loss_stall", &Thresholds::loss_stall, Unit::kDuration, "time lost to them that does the same"},
    {"bad_path_losses", &Thresholds::bad_path_losses, Unit::kCount,
     "losses on one QP, among clean ones, that make bad_path"},
    {"slow_peer_factor", &Thresholds::slow_peer_factor, Unit::kCount,
     "how many times the others' latency makes slow_peer"},
    {"slow_peer_time", &Thresholds::slow_peer_time, Unit::kDuration, "how long that must last to be a warning"},
    {"silent_retries", &Thresholds::silent_retries, Unit::kCount,
     "unanswered retries that make peer_silent, never_answered or mtu_blackhole"},
    {"silent_time", &Thresholds::silent_time, Unit::kDuration, "the least time that those retries must span"},
    {"timeout_silence", &Thresholds::timeout_silence, Unit::kDuration,
     "the least silence before a resend that counts as a timeout"},
    {"nak_patience", &Thresholds::nak_patience, Unit::kDuration,
     "the silence after a NAK from which a resend counts as a timeout all the same"},
    {"rnr_naks", &Thresholds::rnr_naks, Unit::kCount, "RNR NAKs that make receiver_not_ready a warning"},
    {"rnr_stall", &Thresholds::rnr_stall, Unit::kDuration, "time lost to RNR NAKs that does the same"},
    {"needless_resends", &Thresholds::needless_resends, Unit::kCount,
     "early timeouts that make needless_resend a warning"},
    {"connect_retries", &Thresholds::connect_retries, Unit::kCount,
     "repeats of a connection request that make connect_unanswered"},
    {"connect_loops", &Thresholds::connect_loops, Unit::kCount,
     "short or rejected connections, one after another, that make connect_loop"},
    {"short_connection", &Thresholds::short_connection, Unit::kDuration, "the longest that such a connection lasts"},
    {"congestion_signals", &Thresholds::congestion_signals, Unit::kCount,
     "CE marks or CNPs on the way to one receiver that make congestion"},
    {"congestion_share", &Thresholds::congestion_share, Unit::kShare,
     "the least share of a flow's packets that must be marked or draw a CNP"},
    {"congestion_slowdown", &Thresholds::congestion_slowdown, Unit::kShare,
     "the fall in a flow's rate that makes congestion a warning"},
    {"incast_senders", &Thresholds::incast_senders, Unit::kCount, "congested senders to one receiver that make incast"},
    {"incast_share", &Thresholds::incast_share, Unit::kShare,
     "the share of marked packets that lets a fall of 15% make incast a warning"},
    {"unanswered_marks", &Thresholds::unanswered_marks, Unit::kCount, "CE marks with no CNP that make ce_without_cnp"},
    {"bulk_bytes", &Thresholds::bulk_bytes, Unit::kSize, "the payload from which a flow counts as bulk data"},
    {"mismatch_bytes", &Thresholds::mismatch_bytes, Unit::kSize,
     "the payload each way that makes qos_mismatch a warning"},
    {"single_path_qps", &Thresholds::single_path_qps, Unit::kCount,
     "QPs to one peer, all on one UDP source port, that make single_path"},
    {"icrc_errors", &Thresholds::icrc_errors, Unit::kCount, "corrupted packets that make icrc_errors"},
    {"least_coverage", &Thresholds::least_coverage, Unit::kShare,
     "coverage of the answers, relative to the requests', below which a missing answer proves nothing"},
    {"storage_slow", &Thresholds::storage_slow, Unit::kDuration, "the time of a command that makes storage_slow"},
    {"storage_stall", &Thresholds::storage_stall, Unit::kDuration,
     "the wait for a completion that makes storage_stalled"},
    {"quiet_time", &Thresholds::quiet_time, Unit::kDuration, "time with no new sign after which a finding is over"},
    {"pause_share", &Thresholds::pause_share, Unit::kShare,
     "the share of time paused that makes pfc_stall or host_backpressure"},
    {"pause_frames", &Thresholds::pause_frames, Unit::kCount,
     "pause frames a second that do the same, where the card gives no duration"},
    {"link_flaps", &Thresholds::link_flaps, Unit::kCount, "losses of the link that make link_flap"},
    {"physical_errors", &Thresholds::physical_errors, Unit::kCount,
     "damaged frames or symbols that make physical_errors"},
    {"ack_timeouts", &Thresholds::ack_timeouts, Unit::kCount,
     "timeouts in the card's counter, over three seconds or more, that make transport_errors"},
};

template <typename Table>
std::string names_in(const Table& table) {
  std::string names;
  for (const auto& row : table) names += fmt::format("{}{}", names.empty() ? "" : ", ", row.name);
  return names;
}

double parse_threshold(Unit unit, std::string_view text) {
  switch (unit) {
    case Unit::kCount: return static_cast<double>(parse_count(text, 1));
    case Unit::kShare: return parse_real(text, 0, 1);
    case Unit::kDuration: return static_cast<double>(parse_duration(text));
    case Unit::kSize: return static_cast<double>(parse_size(text));
  }
  return 0;
}

}  // namespace

std::span<const ThresholdInfo> threshold_table() { return kThresholdTable; }

std::string ThresholdInfo::value_in(const Thresholds& thresholds) const {
  const double value = thresholds.*field;
  if (unit == Unit::kDuration) {
    if (value >= kSecond) return fmt::format("{}s", value / kSecond);
    return value >= kMillisecond ? fmt::format("{}ms", value / kMillisecond)
                                 : fmt::format("{}us", value / kMicrosecond);
  }
  if (unit == Unit::kSize) return fmt::format("{}K", value / kKiB);
  return value > 0 && value < 1e-4
             ? fmt::format("{:.{}f}", value, static_cast<int>(std::ceil(-std::log10(value) - 1e-9)))
             : fmt::format("{}", value);
}

void Settings::set_threshold(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  const std::string_view wanted = trim(assignment.substr(0, equals));
  for (const ThresholdInfo& info : kThresholdTable) {
    if (info.name != wanted) continue;
    if (equals == std::string_view::npos) {
      throw UsageError(fmt::format("threshold {0} needs a value, as in {0}={1}", info.name, info.value_in({})));
    }
    thresholds.*info.field = parse_threshold(info.unit, trim(assignment.substr(equals + 1)));
    return;
  }
  throw UsageError(fmt::format("there is no threshold '{}'. Give NAME=VALUE with one of: {}", printable(wanted),
                               names_in(kThresholdTable)));
}

void Settings::mute(std::string_view rule) {
  MuteRule parsed;
  for (const std::string_view part : split(rule, '@')) {
    const std::optional<Kind> kind = parse_kind(trim(part));
    const std::optional<wire::Address> peer = wire::Address::parse(trim(part));
    if (kind && !parsed.kind) {
      parsed.kind = kind;
    } else if (peer && !parsed.peer) {
      parsed.peer = peer;
    } else {
      parsed = {};
      break;
    }
  }
  if (!parsed.kind && !parsed.peer) {
    throw UsageError(fmt::format("cannot mute '{}'. Give KIND, ADDRESS or KIND@ADDRESS; the kinds are: {}",
                                 printable(rule), names_in(kKinds)));
  }
  mutes.push_back(parsed);
}

void Settings::expect_dscp(std::string_view list) {
  for (const std::string_view word : split(list, ',')) {
    const std::optional<std::uint64_t> dscp = to_unsigned(trim(word));
    if (!dscp || *dscp > 63) {
      throw UsageError(fmt::format("'{}' is not a DSCP. Give 0 to 63: a traffic class divided by 4, so 26 for 106",
                                   printable(word)));
    }
    expected_dscps |= std::uint64_t{1} << *dscp;
  }
}

bool Settings::muted(Kind kind, const std::optional<wire::Address>& peer) const {
  return std::any_of(mutes.begin(), mutes.end(), [&](const MuteRule& rule) {
    return (!rule.kind || rule.kind == kind) && (!rule.peer || rule.peer == peer);
  });
}

}  // namespace rocesniff::analysis
