#include "rocesniff/analysis/port/impact.h"

#include <fmt/format.h>

#include <algorithm>

namespace rocesniff::analysis {

void ImpactTrial::add(const PortSample& sample, bool attached) {
  if (phases_.empty() || phases_.back().attached != attached) {
    phases_.push_back({attached, {}});
  } else {
    phases_.back().load.add(last_, sample);
  }
  last_ = sample;
}

// A workload that grows, ends or bursts once makes the attached phase the worse at only some of the changes.
bool ImpactTrial::worse_at_most_changes(Measure measure) const {
  std::size_t worse = 0;
  for (std::size_t i = 1; i < phases_.size(); ++i) {
    const bool attaching = phases_[i].attached;
    if (phases_[attaching ? i : i - 1].load.worse_than(phases_[attaching ? i - 1 : i].load, measure)) ++worse;
  }
  return worse >= 2 && 4 * worse >= 3 * (phases_.size() - 1);
}

Impact ImpactTrial::result() const {
  PortLoad attached;
  PortLoad detached;
  for (const Phase& phase : phases_) (phase.attached ? attached : detached).add(phase.load);

  Impact impact;
  std::vector<std::string> harms;
  bool has_counters = false;
  for (const Measure measure : kMeasures) {
    const bool worse = attached.worse_than(detached, measure) && worse_at_most_changes(measure);
    impact.rows.push_back({measure, attached.mean(measure), detached.mean(measure), worse});
    if (worse) harms.push_back(compare_measure(measure, attached, detached));
    if (measure != Measure::kThroughput && attached.mean(measure) && detached.mean(measure)) has_counters = true;
  }

  if (!harms.empty()) {
    impact.verdict = Impact::Verdict::kHarmful;
    impact.summary = fmt::format("Sniffing costs this port something: {}.", fmt::join(harms, "; "));
  } else if (phases_.size() < 3) {
    impact.summary = "The trial was too short to tell.";
  } else if (!has_counters) {
    impact.summary = "This card has no counters of pauses, stalls or discards to judge by.";
  } else if (attached.mean(Measure::kThroughput) == 0.0) {
    impact.summary = "The port carried no RDMA traffic, so there was nothing to harm. Try again under load.";
  } else {
    impact.verdict = Impact::Verdict::kHarmless;
    impact.summary = "At this load the port did no worse with the sniffer than without.";
  }
  return impact;
}

}  // namespace rocesniff::analysis
