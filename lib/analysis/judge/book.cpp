#include "rocesniff/analysis/judge/book.h"

#include <algorithm>

#include "rocesniff/analysis/judge/wording.h"

namespace rocesniff::analysis {
namespace {

// For each kind, so that a storm of one leaves room for the others.
constexpr std::size_t kMostActiveOfAKind = 1024;
constexpr std::size_t kMostOver = 2048;
constexpr std::size_t kMostOutages = 64;
constexpr Nanos kUpdateInterval = kSecond;

void name_connection(Case& record, const Subject& subject) {
  Finding& finding = record.finding;
  if (!subject.connection) return;
  const auto same = [&](const ConnectionRef& known) {
    return known.id == subject.connection->id && (known.id != 0 || known.a == subject.connection->a);
  };
  if (subject.last_named >= record.opened && !finding.connections.empty()) return;
  if (std::any_of(finding.connections.begin(), finding.connections.end(), same)) return;
  ++finding.connection_count;
  if (finding.connections.size() < Finding::kMostConnections) finding.connections.push_back(*subject.connection);
}

void add_frames(std::vector<std::uint64_t>& frames, const Sign& sign) {
  for (const std::uint64_t frame : sign.frames) {
    if (frame == 0 || frames.size() == Finding::kMostFrames) continue;
    const auto at = std::lower_bound(frames.begin(), frames.end(), frame);
    if (at == frames.end() || *at != frame) frames.insert(at, frame);
  }
}

std::uint64_t& signs_of(Case& record, const Cause* cause) {
  for (auto& [known, signs] : record.signs_by_cause) {
    if (known == cause) return signs;
  }
  return record.signs_by_cause.emplace_back(cause, 0).second;
}

// A capture that drops now and then misplaces a loss now and then, so a clear majority decides.
Where place_of(const std::array<std::uint64_t, 3>& places) {
  const std::uint64_t before = places[static_cast<std::size_t>(Where::kBeforeCapture)];
  const std::uint64_t after = places[static_cast<std::size_t>(Where::kAfterCapture)];
  if (before > 0 && before >= 3 * after) return Where::kBeforeCapture;
  return after > 0 && after >= 3 * before ? Where::kAfterCapture : Where::kUnknown;
}

}  // namespace

FindingBook::Key FindingBook::key_for(Kind kind, const Subject& subject) {
  switch (kKinds[index(kind)].about) {
    case About::kSender: return {kind, subject.from.address};
    case About::kReceiver: return {kind, subject.to.address};
    case About::kCapture: break;
  }
  return {kind, {}};
}

bool FindingBook::expired(const Case& record, Nanos now) const {
  return static_cast<double>(elapsed(record.finding.last_time, now)) > settings_.thresholds.quiet_time;
}

std::optional<Severity> FindingBook::severity_of(const Cause& cause, std::uint64_t count) const {
  if (cause.threshold == nullptr || static_cast<double>(count) >= settings_.thresholds.*cause.threshold)
    return cause.severity;
  return cause.below == Cause::Below::kInfo ? std::optional(Severity::kInfo) : std::nullopt;
}

void FindingBook::record(const Subject& subject, const Sign& sign, Nanos now) {
  const Kind kind = sign.cause->kind;
  if (settings_.muted(kind, subject.from.address) || settings_.muted(kind, subject.to.address)) return;
  const Nanos until = sign.until.value_or(now);
  const Nanos since = sign.since.value_or(until);
  const Key key = key_for(kind, subject);
  auto found = active_.find(key);
  if (found != active_.end() && expired(found->second->second, until)) {
    close(found->second);
    found = active_.end();
  }
  if (found == active_.end()) {
    if (sign.count == 0) return;
    if (active_by_kind_[index(kind)] == kMostActiveOfAKind) return void(++left_out_);
    ++active_by_kind_[index(kind)];
    const Case opened{.finding = {.kind = kind, .first_time = since, .last_time = until},
                      .cause = sign.cause,
                      .from = subject.from,
                      .to = subject.to,
                      .host = key.second,
                      .direction = subject.direction,
                      .opened = now};
    found = active_.emplace(key, cases_.emplace_hint(cases_.end(), ++opened_, opened)).first;
  }

  Case& record = found->second->second;
  Finding& finding = record.finding;
  record.slight &= sign.slight;
  finding.count += sign.count;
  finding.time_cost += sign.cost;
  finding.first_time = std::min(finding.first_time, since);
  finding.last_time = std::max(finding.last_time, until);
  add_frames(finding.frames, sign);
  name_connection(record, subject);
  record.several_sources |= subject.from.address != record.from.address;
  record.several_destinations |= subject.to.address != record.to.address;
  if (sign.where) {
    ++record.places[static_cast<std::size_t>(*sign.where)];
    finding.where = place_of(record.places);
  }
  if (sign.count > 0) {
    const auto weight = [&](const Cause* cause) {
      return std::pair(severity_of(*cause, finding.count), std::uint64_t{signs_of(record, cause)});
    };
    ++signs_of(record, sign.cause);
    if (sign.cause == record.cause ? until >= record.facts_time : weight(sign.cause) > weight(record.cause)) {
      record.facts_time = until;
      record.cause = sign.cause;
      record.facts = sign.facts;
    }
  }
  assess(found->second);
}

void FindingBook::assess(Cases::iterator at) {
  Case& record = at->second;
  Finding& finding = record.finding;
  const std::optional<Severity> severity =
      record.recovered() || record.slight ? Severity::kInfo : severity_of(*record.cause, finding.count);
  if (!severity) return;
  // The host at fault; but if that is this one, the far end, as long as there is only one.
  const bool about_source = record.host == record.from.address;
  const bool about_us = record.direction == (about_source ? wire::Direction::kTx : wire::Direction::kRx);
  const bool one_far_end = !(about_source ? record.several_destinations : record.several_sources);
  finding.peer = about_source != (about_us && one_far_end) ? record.from.address : record.to.address;
  record.changed = true;
  if (finding.id != 0 && finding.severity == *severity) return;
  finding.severity = *severity;
  if (finding.id == 0) {
    finding.id = budget_.next_finding_id();
    ++raised_[index(finding.kind)];
  }
  enqueue(at);
}

void FindingBook::enqueue(Cases::iterator at) {
  if (!std::exchange(at->second.queued, true)) queue_.push_back(at->first);
}

FindingBook::Cases::iterator FindingBook::close(Cases::iterator at) {
  Finding& finding = at->second.finding;
  active_.erase({finding.kind, at->second.host});
  --active_by_kind_[index(finding.kind)];
  if (finding.id == 0) return cases_.erase(at);
  finding.active = false;
  enqueue(at);
  auto& over = over_[finding.severity == Severity::kInfo ? 0 : 1];
  over.push_back(at->first);
  if (over.size() > kMostOver) {
    const auto oldest = cases_.find(over.front());
    if (oldest->second.queued) {
      ++left_out_;
      queue_.erase(std::find(queue_.begin(), queue_.end(), oldest->first));
    }
    cases_.erase(oldest);
    over.pop_front();
  }
  return std::next(at);
}

void FindingBook::note_broken(Kind kind, const Subject& subject) {
  if (const auto found = active_.find(key_for(kind, subject)); found != active_.end()) {
    ++found->second->second.broken;
    assess(found->second);
  }
}

void FindingBook::note_mended(Kind kind, const Subject& subject) {
  if (const auto found = active_.find(key_for(kind, subject)); found != active_.end()) {
    ++found->second->second.mended;
    assess(found->second);
  }
}

void FindingBook::merge_connections(std::uint32_t kinds, std::uint64_t vanished_id, const ConnectionRef& merged) {
  for (const KindInfo& info : kKinds) {
    if ((kinds >> index(info.kind) & 1) == 0) continue;
    for (const Subject& subject : {Subject{merged.a, merged.b}, Subject{merged.b, merged.a}}) {
      const auto found = active_.find(key_for(info.kind, subject));
      if (found == active_.end()) continue;
      Finding& finding = found->second->second.finding;
      const auto is_half = [&](const ConnectionRef& known) { return known.id == vanished_id || known.id == merged.id; };
      const auto first = std::find_if(finding.connections.begin(), finding.connections.end(), is_half);
      if (first == finding.connections.end()) continue;
      *first = merged;
      const auto second = std::find_if(first + 1, finding.connections.end(), is_half);
      if (second == finding.connections.end()) continue;
      finding.connections.erase(second);
      --finding.connection_count;
    }
  }
}

void FindingBook::note_outage(const PortOutage& outage, Nanos to_system) {
  const auto same = std::find_if(outages_.begin(), outages_.end(), [&](const PortOutage& known) {
    return known.cause == outage.cause && known.from == outage.from;
  });
  if (same != outages_.end()) outages_.erase(same);
  if (outages_.size() == kMostOutages) outages_.pop_front();
  outages_.push_back(outage);
  for (const auto& [key, at] : active_) {
    if (at->second.finding.id != 0 && explains(outage, at->second, to_system)) at->second.changed = true;
  }
}

void FindingBook::age(Nanos now) {
  for (auto at = cases_.begin(); at != cases_.end();) {
    const Case& record = at->second;
    if (record.finding.active && (expired(record, now) || settings_.muted(record.finding.kind, record.finding.peer))) {
      at = close(at);
      continue;
    }
    if (record.changed && elapsed(record.taken_time, now) >= kUpdateInterval) enqueue(at);
    ++at;
  }
}

void FindingBook::queue_changed() {
  for (auto at = cases_.begin(); at != cases_.end(); ++at) {
    if (at->second.changed) enqueue(at);
  }
}

void FindingBook::take(std::vector<Finding>& out, std::size_t most, Nanos now, Nanos to_system) {
  for (; most > 0 && !queue_.empty(); --most) {
    Case& record = cases_.at(queue_.front());
    queue_.pop_front();
    record.queued = record.changed = false;
    record.taken_time = now;
    out.push_back(put_in_words(record, outages_, to_system));
  }
}

std::vector<Finding> FindingBook::all(Nanos to_system) const {
  std::vector<Finding> findings;
  for (const auto& [order, record] : cases_) {
    if (record.finding.id != 0) findings.push_back(put_in_words(record, outages_, to_system));
  }
  std::sort(findings.begin(), findings.end(), [](const Finding& a, const Finding& b) { return worse(a, b); });
  return findings;
}

void FindingBook::list_active(std::vector<ActiveFinding>& out) const {
  out.clear();
  for (const auto& [key, at] : active_) {
    const Finding& finding = at->second.finding;
    if (finding.id != 0 && !at->second.recovered())
      out.push_back({finding.id, finding.kind, finding.severity, *finding.peer});
  }
  std::sort(out.begin(), out.end(), [](const ActiveFinding& a, const ActiveFinding& b) { return a.id < b.id; });
}

void FindingBook::write_to(Totals& totals) const {
  totals.findings = raised_;
  totals.findings_left_out = left_out_;
}

}  // namespace rocesniff::analysis
