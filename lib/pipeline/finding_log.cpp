#include "rocesniff/pipeline/finding_log.h"

#include <algorithm>

#include "rocesniff/base/log.h"
#include "rocesniff/base/text.h"

namespace rocesniff::pipeline {
namespace {

void log_finding(const LoggedFinding& entry) {
  const analysis::Finding& finding = entry.finding;
  std::string line = fmt::format("{}:{}: {}: {} {}", entry.device, entry.port, analysis::name(finding.kind),
                                 finding.summary, finding.advice);
  if (entry.owner) line += fmt::format(" Process: {}.", entry.owner->to_string());
  if (!entry.incident.empty()) line += fmt::format(" Packets: {}", entry.incident);
  log::write(finding.severity == analysis::Severity::kInfo ? log::Level::kInfo : log::Level::kWarning, line);
}

}  // namespace

void FindingLog::add(LoggedFinding entry, Nanos now) {
  const auto same = [&entry](const auto& each) { return each->finding.id == entry.finding.id; };
  bool worth_a_line = true;
  if (const auto before = std::find_if(entries_.begin(), entries_.end(), same); before != entries_.end()) {
    const LoggedFinding& old = **before;
    worth_a_line = entry.finding.severity > old.finding.severity || entry.finding.kind != old.finding.kind;
    if (entry.incident.empty()) entry.incident = old.incident;
    if (!entry.owner) entry.owner = old.owner;
    entries_.erase(before);
  } else if (entries_.size() == Status::kMostFindings) {
    const auto less_needed = [](const auto& a, const auto& b) {
      return std::pair(a->finding.active, a->finding.severity > analysis::Severity::kInfo) <
             std::pair(b->finding.active, b->finding.severity > analysis::Severity::kInfo);
    };
    entries_.erase(std::min_element(entries_.begin(), entries_.end(), less_needed));
  }
  if (worth_a_line && may_log(now)) {
    log_finding(entry);
  } else if (worth_a_line) {
    ++unlogged_;
  }
  entry.sequence = ++sequence_;
  entries_.push_back(std::make_shared<const LoggedFinding>(std::move(entry)));
  published_.reset();
}

void FindingLog::catch_up(Nanos now) {
  if (unlogged_ == 0 || !may_log(now)) return;
  log::warn("{} came too fast for this log. See: rocesniff events",
            count_of(std::exchange(unlogged_, 0), "more finding"));
}

bool FindingLog::may_log(Nanos now) {
  lines_.refill(now);
  return lines_.take(1);
}

std::shared_ptr<const FindingList> FindingLog::list() {
  if (!published_) published_ = std::make_shared<const FindingList>(entries_);
  return published_;
}

}  // namespace rocesniff::pipeline
