#include "rocesniff/pipeline/finding_log.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "rocesniff/base/log_format.h"
#include "rocesniff/base/text.h"
#include "rocesniff/pipeline/owner_json.h"
#include "rocesniff/report/json.h"

namespace rocesniff::pipeline {
namespace {

log::Level log_level_of(analysis::Severity severity) {
  constexpr std::array kLevels{log::Level::kInfo, log::Level::kWarning, log::Level::kError};
  return kLevels.at(static_cast<std::size_t>(severity));
}

void log_finding(const LoggedFinding& entry) {
  const analysis::Finding& finding = entry.finding;
  std::string line = fmt::format("{}:{}: {}: {} {}", entry.device, entry.port, analysis::name(finding.kind),
                                 finding.summary, finding.advice);
  if (entry.owner) {
    const std::string& cgroup = entry.owner->cgroup;
    line += fmt::format(" Process: {}{}{}.", entry.owner->to_string(), cgroup.empty() ? "" : " in ", cgroup);
  }
  if (!entry.incident.empty()) line += fmt::format(" Packets: {}", entry.incident);
  nlohmann::json fields = report::to_json(finding);
  fields.erase("connection");
  fields["device"] = entry.device;
  fields["port"] = entry.port;
  fields["process"] = owner_json(entry.owner.get());
  fields["incident"] = report::or_null(entry.incident);
  log::write(log_level_of(finding.severity), line, fields);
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
  LineLimit& limit = limits_.at(static_cast<std::size_t>(entry.finding.severity));
  if (worth_a_line && limit.take(now)) {
    lines_.emplace_back(entry, now);
  } else if (worth_a_line) {
    ++limit.unlogged;
  }
  entry.sequence = ++sequence_;
  entries_.push_back(std::make_shared<const LoggedFinding>(std::move(entry)));
  published_.reset();
}

void FindingLog::catch_up(Nanos now, const store::Store& store) {
  constexpr Nanos kWaitForDisk = 5 * kSecond;
  std::erase_if(lines_, [&](const auto& line) {
    LoggedFinding entry = line.first;
    const store::SaveState state =
        entry.incident.empty() ? store::SaveState::kFailed : store.save_state(entry.incident);
    if (state == store::SaveState::kPending && now - line.second < kWaitForDisk) return false;
    if (state != store::SaveState::kSaved) entry.incident.clear();
    log_finding(entry);
    return true;
  });
  for (std::size_t severity = 0; severity < limits_.size(); ++severity) {
    LineLimit& limit = limits_[severity];
    if (limit.unlogged == 0 || !limit.take(now)) continue;
    const std::uint64_t unlogged = std::exchange(limit.unlogged, 0);
    log::write(log_level_of(static_cast<analysis::Severity>(severity)),
               count_of(unlogged, "more finding") + " came too fast for this log. See: rocesniff events",
               {{"unlogged", unlogged}});
  }
}

bool FindingLog::LineLimit::take(Nanos now) {
  lines.refill(now);
  return lines.take(1);
}

std::shared_ptr<const FindingList> FindingLog::list() {
  if (!published_) published_ = std::make_shared<const FindingList>(entries_);
  return published_;
}

}  // namespace rocesniff::pipeline
