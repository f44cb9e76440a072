#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/port/sample.h"
#include "rocesniff/analysis/settings.h"
#include "rocesniff/analysis/tracker.h"

namespace rocesniff::analysis {

// Finds what packets do not show, from a port's own counters: pfc_stall, host_backpressure, link_flap,
// physical_errors and transport_errors. It needs no sniffer, so keep feeding it while the port is detached. Owned by
// one thread.
class PortHealth {
 public:
  struct News {
    std::vector<Finding> findings;     // New, grown or over. An update keeps its id.
    std::vector<PortOutage> outages;   // For Tracker::note_outage().
    TransportErrors transport_errors;  // Since the sample before, whether or not they make a finding.
  };

  explicit PortHealth(std::shared_ptr<Budget> budget) : budget_(std::move(budget)) {}

  // Call it about once a second.
  News observe(const PortSample& sample, Nanos system_time, const Settings& settings);
  // All that the present transport_errors finding has counted.
  const TransportErrors& transport_errors() const { return transport_.counts; }

 private:
  // Evidence of one kind, with no long quiet between. It becomes a finding once there is enough.
  struct Episode {
    Finding finding;
    Nanos last_evidence = 0;  // On the samples' clock.
    bool begun = false;

    bool reported() const { return finding.id != 0; }
  };

  struct PauseEpisode : Episode {
    Nanos run = 0;  // Without a break.
    double worst_share = 0;
    double worst_rate = 0;
    int priority = PortSample::kWholeLink;
    std::uint64_t storms = 0;
  };

  struct LinkEpisode : Episode {
    std::uint64_t counted = 0;  // By the card, which also sees what happens between two samples.
    std::uint64_t seen = 0;
  };

  struct TransportEpisode : Episode {
    TransportErrors counts;
    int intervals_with_timeouts = 0;
  };

  struct Step;

  bool judge_pauses(const Step& step, Kind kind, PauseEpisode& episode);
  void judge_link(const Step& step);
  void judge_physical_errors(const Step& step);
  void judge_transport(const Step& step);
  std::uint64_t failed_completions(const PortSample& from, const PortSample& to, std::size_t side);
  void report(const Step& step, Kind kind, Episode& episode);
  template <typename AnyEpisode>
  static void end_if_quiet(const Step& step, AnyEpisode& episode);
  static void note_evidence(const Step& step, Episode& episode);
  static void track_outage(const Step& step, PortOutage::Cause cause, bool out, std::optional<Nanos>& since);

  std::shared_ptr<Budget> budget_;
  std::optional<PortSample> last_;
  std::optional<PortSample> last_complete_;
  PauseEpisode stall_;
  PauseEpisode backpressure_;
  LinkEpisode flap_;
  Episode physical_;
  TransportEpisode transport_;
  std::array<std::optional<std::int64_t>, 2> unflushed_errors_;  // The most that errors have exceeded flushes by.
  std::optional<Nanos> down_since_;
  std::optional<Nanos> paused_since_;
};

}  // namespace rocesniff::analysis
