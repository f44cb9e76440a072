#include "rocesniff/analysis/port/health.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"

namespace rocesniff::analysis {
namespace {

// Paused for this share of an interval, a port is as good as down.
constexpr double kStandstillShare = 0.5;
constexpr int kSustainedIntervals = 2;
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

std::string since_text(const Finding& finding) { return format_time(finding.first_time, 0); }

}  // namespace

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
  if (!previous) return news;

  const Step step{*previous, sample, system_time, settings, news};
  track_outage(step, PortOutage::Cause::kPaused, judge_pauses(step, Kind::kPfcStall, stall_), paused_since_);
  judge_pauses(step, Kind::kHostBackpressure, backpressure_);
  judge_link(step);
  judge_physical_errors(step);
  end_if_quiet(step, stall_);
  end_if_quiet(step, backpressure_);
  end_if_quiet(step, flap_);
  end_if_quiet(step, physical_);
  return news;
}

std::vector<Finding> PortHealth::active() const {
  std::vector<Finding> findings;
  for (const Episode* episode : std::initializer_list<const Episode*>{&flap_, &physical_, &stall_, &backpressure_}) {
    if (episode->reported()) findings.push_back(episode->finding);
  }
  return findings;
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
  note_sign(step, episode);
  if (share > episode.worst_share || episode.worst_share == 0)
    episode.priority = paused > 0 ? time.index : frames.index;
  episode.worst_share = std::max(episode.worst_share, share);
  episode.worst_rate = std::max(episode.worst_rate, rate);
  episode.storms += storms;
  Finding& finding = episode.finding;
  finding.count += frames.amount.value_or(0);
  finding.time_cost += paused;

  const bool severe = episode.worst_share >= kStandstillShare || episode.storms > 0;
  if (++episode.run < kSustainedIntervals && !severe && !episode.reported()) return false;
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

  note_sign(step, flap_);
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
  note_sign(step, physical_);
  Finding& finding = physical_.finding;
  finding.count += errors;
  if (static_cast<double>(finding.count) < step.limits().physical_errors) return;
  finding.severity = Severity::kWarning;
  finding.summary = fmt::format("This port has counted {} since {}: frames arrive with bad checksums or symbols.",
                                count_of(finding.count, "physical error"), since_text(finding));
  finding.advice = kPhysicalAdvice;
  report(step, Kind::kPhysicalErrors, physical_);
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
  if (!muted && static_cast<double>(step.to.time - episode.last_sign) <= step.limits().quiet_time) return;
  episode.finding.active = false;
  if (episode.reported()) step.news.findings.push_back(episode.finding);
  episode = {};
}

void PortHealth::note_sign(const Step& step, Episode& episode) {
  if (!std::exchange(episode.begun, true)) episode.finding.first_time = step.system_time - step.length();
  episode.finding.last_time = step.system_time;
  episode.last_sign = step.to.time;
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
