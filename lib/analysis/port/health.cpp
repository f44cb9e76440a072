#include "rocesniff/analysis/port/health.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

// Paused for this share of an interval, a port is as good as down.
constexpr double kStandstillShare = 0.5;
constexpr Nanos kSustained = 1500 * kMillisecond;  // Two samples a second apart.
constexpr int kIntervalsWithTimeouts = 3;
constexpr std::uint64_t kFlapsForError = 3;

constexpr std::string_view kPfcStallAdvice =
    "The cause is beyond this host. Follow the pause counters from this port's switch to a congested link or to a host "
    "with host_backpressure, and check that ECN marks well before PFC pauses and that the switches' PFC watchdog is "
    "on.";
constexpr std::string_view kBackpressureAdvice =
    "The card cannot hand data to the host as fast as it arrives. Check the PCIe link's width and speed (lspci -vv), "
    "ACS and the IOMMU on the path to the GPU, and that buffers are on the card's NUMA node. "
    "`rocesniff doctor --impact` shows whether sniffing adds to it.";
constexpr std::string_view kLinkFlapAdvice =
    "Unless somebody took the link down, reseat or replace the cable and optics. `ethtool -m` gives the module's "
    "temperature and light levels; the kernel's log and the switch's say which end gave up.";
constexpr std::string_view kPhysicalAdvice =
    "Clean, reseat or replace the cable and optics, and check that both ends use the same FEC (`ethtool --show-fec`). "
    "A cut-through switch also passes on frames that were damaged on an earlier link.";
constexpr std::string_view kTransportAdvice =
    "Timeouts and exhausted retries mean that a peer or the path to it is dead or drops packets; a refused request is "
    "the application's fault. The card does not say which peer: look for the first error in the job's log, and give it "
    "to `rocesniff explain`.";

std::string since_text(const Finding& finding) { return format_time(finding.first_time, 0); }

}  // namespace

void TransportErrors::add(const TransportErrors& more) {
  timeouts += more.timeouts;
  retries_exceeded += more.retries_exceeded;
  rnr_retries_exceeded += more.rnr_retries_exceeded;
  remote_errors += more.remote_errors;
  failed_completions += more.failed_completions;
}

std::string TransportErrors::to_string() const {
  std::vector<std::string> parts;
  if (timeouts > 0) parts.push_back(count_of(timeouts, "ACK timeout"));
  if (retries_exceeded > 0) parts.push_back(count_of(retries_exceeded, "request") + " out of retries");
  if (rnr_retries_exceeded > 0) parts.push_back(count_of(rnr_retries_exceeded, "request") + " out of RNR retries");
  if (remote_errors > 0) parts.push_back(count_of(remote_errors, "request") + " refused by the peer");
  if (failed_completions > 0) parts.push_back(count_of(failed_completions, "failed completion"));
  return fmt::to_string(fmt::join(parts, ", "));
}

struct PortHealth::Step {
  const PortSample& from;
  const PortSample& to;
  Nanos system_time;
  const Settings& settings;
  News& news;

  Nanos length() const { return to.time - from.time; }
  const Thresholds& limits() const { return settings.thresholds; }
};

PortHealth::News PortHealth::observe(const PortSample& sample, Nanos system_time, const Settings& settings) {
  News news;
  if (last_ && sample.time <= last_->time) return news;
  const std::optional<PortSample> previous = std::exchange(last_, sample);
  if (const auto before = sample.complete ? std::exchange(last_complete_, sample) : std::nullopt) {
    const Step step{*before, sample, system_time, settings, news};
    track_outage(step, PortOutage::Cause::kPaused, judge_pauses(step, Kind::kPfcStall, stall_), paused_since_);
    judge_pauses(step, Kind::kHostBackpressure, backpressure_);
    end_if_quiet(step, stall_);
    end_if_quiet(step, backpressure_);
  }
  if (!previous) return news;

  const Step step{*previous, sample, system_time, settings, news};
  judge_link(step);
  judge_physical_errors(step);
  judge_transport(step);
  end_if_quiet(step, flap_);
  end_if_quiet(step, physical_);
  end_if_quiet(step, transport_);
  return news;
}

// Returns whether traffic stood still.
bool PortHealth::judge_pauses(const Step& step, Kind kind, PauseEpisode& episode) {
  const bool ours = kind == Kind::kHostBackpressure;
  const auto side = ours ? &PortSample::pauses_sent : &PortSample::pauses_received;
  const GreatestRise time = greatest_rise((step.from.*side).microseconds, (step.to.*side).microseconds);
  const GreatestRise frames = greatest_rise((step.from.*side).frames, (step.to.*side).frames);
  const Nanos paused =
      static_cast<Nanos>(std::min<std::uint64_t>(time.amount.value_or(0), step.length() / kMicrosecond)) * kMicrosecond;
  const double share = to_seconds(paused) / to_seconds(step.length());
  const double rate = static_cast<double>(frames.amount.value_or(0)) / to_seconds(step.length());
  const std::uint64_t storms = ours ? rise(step.from.pause_storms, step.to.pause_storms).value_or(0) : 0;

  // Many short pauses are PFC doing its job. Frames are judged only where the card does not time them.
  const bool heavy = paused > 0 ? share >= step.limits().pause_share : rate > 0 && rate >= step.limits().pause_frames;
  if (!heavy && storms == 0) {
    episode.run = 0;
    return false;
  }
  note_evidence(step, episode);
  if (share > episode.worst_share || episode.worst_share == 0)
    episode.priority = paused > 0 ? time.index : frames.index;
  episode.worst_share = std::max(episode.worst_share, share);
  episode.worst_rate = std::max(episode.worst_rate, rate);
  episode.storms += storms;
  Finding& finding = episode.finding;
  finding.count += frames.amount.value_or(0);
  finding.time_cost += paused;

  const bool severe = episode.worst_share >= kStandstillShare || episode.storms > 0;
  episode.run += step.length();
  if (episode.run < kSustained && !severe && !episode.reported()) return false;
  finding.severity = severe ? Severity::kError : Severity::kWarning;
  finding.summary = fmt::format(
      "{}{} since {}: {}", ours ? "This host has been pausing the network" : "The network has been pausing this port",
      episode.priority == PortSample::kWholeLink ? "" : fmt::format(" on priority {}", episode.priority),
      since_text(finding), count_of(finding.count, "pause frame"));
  finding.summary += episode.worst_share > 0
                         ? fmt::format(", {} in all, up to {:.0f}% of the time", format_duration(finding.time_cost),
                                       episode.worst_share * 100)
                         : fmt::format(", up to {:.0f} a second", episode.worst_rate);
  finding.summary += episode.storms > 0 ? ". The card stalled for so long that it gave up pausing and dropped." : ".";
  finding.advice = ours ? kBackpressureAdvice : kPfcStallAdvice;
  report(step, kind, episode);
  return share >= kStandstillShare;
}

void PortHealth::judge_link(const Step& step) {
  const std::uint64_t counted = greatest_rise(step.from.link_downs, step.to.link_downs).amount.value_or(0);
  const bool down = step.to.link_up == false;
  const bool was_down = step.from.link_up == false;
  const bool fell = down && step.from.link_up == true;
  const bool out = down || was_down || counted > 0;
  track_outage(step, PortOutage::Cause::kDown, out, down_since_);
  // A port that was down from the start is unused, not flapping.
  if (!fell && counted == 0 && !(out && flap_.begun)) return;

  note_evidence(step, flap_);
  flap_.counted += counted;
  flap_.seen += fell ? 1 : 0;
  Finding& finding = flap_.finding;
  if (down) finding.time_cost += step.length();
  finding.count = std::max(flap_.counted, flap_.seen);
  const bool nothing_new = down && was_down && counted == 0 && flap_.reported();
  if (nothing_new || static_cast<double>(finding.count) < step.limits().link_flaps) return;
  finding.severity = finding.count >= kFlapsForError ? Severity::kError : Severity::kWarning;
  finding.summary = fmt::format("This port's link went down {} since {}{}.", count_of(finding.count, "time"),
                                since_text(finding), down ? ", and is still down" : "");
  finding.advice = kLinkFlapAdvice;
  report(step, Kind::kLinkFlap, flap_);
}

void PortHealth::judge_physical_errors(const Step& step) {
  const std::uint64_t errors = greatest_rise(step.from.physical_errors, step.to.physical_errors).amount.value_or(0);
  if (errors == 0) return;
  note_evidence(step, physical_);
  Finding& finding = physical_.finding;
  finding.count += errors;
  if (static_cast<double>(finding.count) < step.limits().physical_errors) return;
  finding.severity = Severity::kWarning;
  finding.summary = fmt::format("This port has counted {} since {}: frames arrive with bad checksums or symbols.",
                                count_of(finding.count, "physical error"), since_text(finding));
  finding.advice = kPhysicalAdvice;
  report(step, Kind::kPhysicalErrors, physical_);
}

// A job that ends flushes its queues, and the card counts each flush as an error too. The two counters are not read at
// one instant, so while flushes go on, only a clear excess of errors is believed.
std::uint64_t PortHealth::failed_completions(const PortSample& from, const PortSample& to, std::size_t side) {
  const auto unflushed = [side](const PortSample& sample) -> std::optional<std::int64_t> {
    if (!sample.completion_errors[side] || !sample.flushes[side]) return std::nullopt;
    return static_cast<std::int64_t>(*sample.completion_errors[side] - *sample.flushes[side]);
  };
  if (!unflushed(from) || !unflushed(to)) return 0;
  const auto doubt = static_cast<std::int64_t>(rise(from.flushes[side], to.flushes[side]).value_or(0) / 10);
  std::optional<std::int64_t>& known = unflushed_errors_[side];
  if (!known) known = *unflushed(from) + doubt;
  const std::int64_t excess = *unflushed(to) - *known;
  if (excess <= doubt) return 0;
  *known += excess;
  return excess;
}

void PortHealth::judge_transport(const Step& step) {
  const PortSample& from = step.from;
  const PortSample& to = step.to;
  TransportErrors& errors = step.news.transport_errors;
  errors = {rise(from.timeouts, to.timeouts).value_or(0), rise(from.retries_exceeded, to.retries_exceeded).value_or(0),
            rise(from.rnr_retries_exceeded, to.rnr_retries_exceeded).value_or(0)};
  for (const std::size_t i : {0, 1}) {
    errors.remote_errors += rise(from.remote_errors[i], to.remote_errors[i]).value_or(0);
    errors.failed_completions += failed_completions(from, to, i);
  }
  if (!errors.any()) return;
  note_evidence(step, transport_);
  transport_.intervals_with_timeouts += errors.timeouts > 0 ? 1 : 0;
  TransportErrors& counts = transport_.counts;
  counts.add(errors);
  const bool timeouts_go_on = transport_.intervals_with_timeouts >= kIntervalsWithTimeouts &&
                              static_cast<double>(counts.timeouts) >= step.limits().ack_timeouts;
  if (!timeouts_go_on && counts.failures() == 0) return;
  Finding& finding = transport_.finding;
  finding.count = counts.timeouts + counts.failures();
  finding.severity = counts.failures() > 0 ? Severity::kError : Severity::kWarning;
  finding.summary = fmt::format("Since {} this port's card has counted {}.", since_text(finding), counts.to_string());
  finding.advice = kTransportAdvice;
  report(step, Kind::kTransportErrors, transport_);
}

void PortHealth::report(const Step& step, Kind kind, Episode& episode) {
  if (step.settings.muted(kind, std::nullopt)) return;
  if (!episode.reported()) episode.finding.id = budget_->next_finding_id();
  episode.finding.kind = kind;
  step.news.findings.push_back(episode.finding);
}

template <typename AnyEpisode>
void PortHealth::end_if_quiet(const Step& step, AnyEpisode& episode) {
  const bool muted = episode.reported() && step.settings.muted(episode.finding.kind, std::nullopt);
  if (!muted && static_cast<double>(step.to.time - episode.last_evidence) <= step.limits().quiet_time) return;
  episode.finding.active = false;
  if (episode.reported()) step.news.findings.push_back(episode.finding);
  episode = {};
}

void PortHealth::note_evidence(const Step& step, Episode& episode) {
  if (!std::exchange(episode.begun, true)) episode.finding.first_time = step.system_time - step.length();
  episode.finding.last_time = step.system_time;
  episode.last_evidence = step.to.time;
}

void PortHealth::track_outage(const Step& step, PortOutage::Cause cause, bool out, std::optional<Nanos>& since) {
  if (!out) {
    since.reset();
    return;
  }
  if (!since) since = step.system_time - step.length();
  step.news.outages.push_back({cause, *since, step.system_time});
}

}  // namespace rocesniff::analysis
