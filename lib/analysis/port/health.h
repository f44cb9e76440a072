#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/port/sample.h"
#include "rocesniff/analysis/settings.h"
#include "rocesniff/analysis/tracker.h"

namespace rocesniff::analysis {

// Finds what packets do not show, from a port's own counters: pfc_stall, host_backpressure, link_flap and
// physical_errors. It needs no sniffer, so keep feeding it while the port is detached. Owned by one thread.
class PortHealth {
 public:
  struct News {
    std::vector<Finding> findings;    // New, grown or over. An update keeps its id.
    std::vector<PortOutage> outages;  // For Tracker::note_outage().
  };

  explicit PortHealth(std::shared_ptr<Budget> budget) : budget_(std::move(budget)) {}

  // Call it about once a second.
  News observe(const PortSample& sample, Nanos system_time, const Settings& settings);
  std::vector<Finding> active() const;

 private:
  // Signs of one kind, with no long quiet between them. It becomes a finding once there are enough.
  struct Episode {
    Finding finding;
    Nanos last_sign = 0;  // On the samples' clock.
    bool begun = false;

    bool reported() const { return finding.id != 0; }
  };

  struct PauseEpisode : Episode {
    int run = 0;  // Intervals in a row.
    double worst_share = 0;
    double worst_rate = 0;
    int priority = PortSample::kWholeLink;
    std::uint64_t storms = 0;
  };

  struct LinkEpisode : Episode {
    std::uint64_t counted = 0;  // By the card, which also sees what happens between two samples.
    std::uint64_t seen = 0;
  };

  struct Step;

  bool judge_pauses(const Step& step, Kind kind, PauseEpisode& episode);
  void judge_link(const Step& step);
  void judge_physical_errors(const Step& step);
  void report(const Step& step, Kind kind, Episode& episode);
  template <typename AnyEpisode>
  static void end_if_quiet(const Step& step, AnyEpisode& episode);
  static void note_sign(const Step& step, Episode& episode);
  static void track_outage(const Step& step, PortOutage::Cause cause, bool out, std::optional<Nanos>& since);

  std::shared_ptr<Budget> budget_;
  std::optional<PortSample> last_;
  PauseEpisode stall_;
  PauseEpisode backpressure_;
  LinkEpisode flap_;
  Episode physical_;
  std::optional<Nanos> down_since_;
  std::optional<Nanos> paused_since_;
};

}  // namespace rocesniff::analysis
