#include "rocesniff/analysis/findings/aggregator.h"

#include <algorithm>

#include "rocesniff/analysis/findings/wording.h"

namespace rocesniff::analysis {
namespace {

// For each kind, so that a storm of one leaves room for the others.
constexpr std::size_t kMostActiveOfAKind = 1024;
constexpr std::size_t kMostOver = 2048;
constexpr std::size_t kMostOutages = 64;
constexpr Nanos kUpdateInterval = kSecond;
static_assert(kKindCount <= 64, "Named::kinds has a bit for each");

void name_connection(Finding& finding, const ConnectionRef& connection) {
  const auto same = [&](const ConnectionRef& known) {
    return known.id == connection.id && (known.id != 0 || known.a == connection.a);
  };
  if (std::any_of(finding.connections.begin(), finding.connections.end(), same)) return;
  ++finding.connection_count;
  if (finding.connections.size() < Finding::kMostConnections) finding.connections.push_back(connection);
}

void add_frames(std::vector<std::uint64_t>& frames, const Evidence& evidence) {
  for (const std::uint64_t frame : evidence.frames) {
    if (frame == 0 || frames.size() == Finding::kMostFrames) continue;
    const auto at = std::lower_bound(frames.begin(), frames.end(), frame);
    if (at == frames.end() || *at != frame) frames.insert(at, frame);
  }
}

std::uint64_t& evidence_for(OpenFinding& open, const Cause* cause) {
  for (auto& [known, count] : open.evidence_by_cause) {
    if (known == cause) return count;
  }
  return open.evidence_by_cause.emplace_back(cause, 0).second;
}

// A capture that drops now and then misplaces a loss now and then, so a clear majority decides.
Where place_of(const std::array<std::uint64_t, 3>& places) {
  const std::uint64_t before = places[static_cast<std::size_t>(Where::kBeforeCapture)];
  const std::uint64_t after = places[static_cast<std::size_t>(Where::kAfterCapture)];
  if (before > 0 && before >= 3 * after) return Where::kBeforeCapture;
  return after > 0 && after >= 3 * before ? Where::kAfterCapture : Where::kUnknown;
}

}  // namespace

Subject subject_of(const FlowView& flow) {
  return {flow.source(), flow.destination(), flow.direction(), flow.connection()};
}

FindingAggregator::Key FindingAggregator::key_for(Kind kind, const Subject& subject) {
  switch (kKinds[index(kind)].about) {
    case About::kSender: return {kind, subject.from.address};
    case About::kReceiver:
    case About::kSilentReceiver: return {kind, subject.to.address};
    case About::kCapture: break;
  }
  return {kind, {}};
}

OpenFinding* FindingAggregator::find(Kind kind, const Subject& subject) {
  const auto found = active_.find(key_for(kind, subject));
  return found == active_.end() ? nullptr : found->second;
}

std::uint64_t FindingAggregator::serial_of(Kind kind, const Subject& subject) {
  const OpenFinding* open = find(kind, subject);
  return open != nullptr && !expired(*open, timeline_.now) ? open->serial : 0;
}

std::uint64_t FindingAggregator::last_named(Kind kind, const FlowView& flow) {
  const Named* named = named_.find(flow);
  return named != nullptr && (named->kinds >> index(kind) & 1) != 0 ? named->serial : 0;
}

bool FindingAggregator::names(Kind kind, const FlowView& flow) {
  const OpenFinding* open = find(kind, subject_of(flow));
  return open != nullptr && last_named(kind, flow) >= open->serial;
}

void FindingAggregator::report(const FlowView& flow, const Evidence& evidence) {
  record(subject_of(flow), evidence, last_named(evidence.cause->kind, flow));
  if (evidence.count == 0) return;
  Named& named = named_[flow];
  named = {named.kinds | std::uint64_t{1} << index(evidence.cause->kind), last_serial_};
}

void FindingAggregator::record(const Subject& subject, const Evidence& evidence, std::uint64_t named_up_to) {
  const Kind kind = evidence.cause->kind;
  if (settings_.muted(kind, subject.from.address) || settings_.muted(kind, subject.to.address)) return;
  const Nanos until = evidence.until.value_or(timeline_.now);
  // Timestamps may step back.
  const Nanos since = std::min(evidence.since.value_or(until), until);
  OpenFinding* found = find(kind, subject);
  if (found != nullptr && expired(*found, until)) close(*std::exchange(found, nullptr));
  if (found == nullptr) {
    if (evidence.count == 0) return;
    if (active_by_kind_[index(kind)] == kMostActiveOfAKind) return void(++left_out_);
    ++active_by_kind_[index(kind)];
    const Key key = key_for(kind, subject);
    found = active_[key] = &findings_[++last_serial_];
    *found = {.finding = {.kind = kind, .first_time = since, .last_time = until},
              .cause = evidence.cause,
              .from = subject.from,
              .to = subject.to,
              .host = key.second,
              .direction = subject.direction,
              .serial = last_serial_};
    found->finding.connections.reserve(Finding::kMostConnections);
    found->finding.frames.reserve(Finding::kMostFrames);
  }

  OpenFinding& open = *found;
  Finding& finding = open.finding;
  finding.count += evidence.count;
  finding.time_cost += evidence.cost;
  finding.first_time = std::min(finding.first_time, since);
  finding.last_time = std::max(finding.last_time, until);
  open.affected += evidence.affected;
  open.packets += evidence.packets;
  add_frames(finding.frames, evidence);
  if (evidence.where) {
    ++open.places[static_cast<std::size_t>(*evidence.where)];
    finding.where = place_of(open.places);
  }
  open.slight &= evidence.slight;
  if (evidence.count > 0 || evidence.decisive) {
    if (subject.connection && (named_up_to < open.serial || finding.connections.empty()))
      name_connection(finding, *subject.connection);
    open.several_sources |= subject.from.address != open.from.address;
    open.several_destinations |= subject.to.address != open.to.address;
    const auto weight = [&](const Cause* cause) {
      return std::pair(severity_of(*cause, open), std::uint64_t{evidence_for(open, cause)});
    };
    ++evidence_for(open, evidence.cause);
    if (evidence.cause == open.cause ? until >= open.facts_time : weight(evidence.cause) > weight(open.cause)) {
      open.facts_time = until;
      open.cause = evidence.cause;
      open.facts = evidence.facts;
    }
  }
  assess(open);
}

void FindingAggregator::add_packets(Kind kind, const Subject& subject, std::uint64_t packets) {
  if (OpenFinding* open = find(kind, subject)) {
    open->packets += packets;
    assess(*open);
  }
}

void FindingAggregator::note_dead(Kind kind, const Subject& subject) {
  if (OpenFinding* open = find(kind, subject)) {
    ++open->dead;
    assess(*open);
  }
}

void FindingAggregator::note_revived(Kind kind, const Subject& subject) {
  if (OpenFinding* open = find(kind, subject)) {
    ++open->revived;
    assess(*open);
  }
}

bool FindingAggregator::expired(const OpenFinding& open, Nanos now) const {
  return static_cast<double>(elapsed(open.finding.last_time, now)) > settings_.thresholds.quiet_time;
}

std::optional<Severity> FindingAggregator::severity_of(const Cause& cause, const OpenFinding& open) const {
  const Thresholds& thresholds = settings_.thresholds;
  if (cause.threshold != nullptr && static_cast<double>(open.finding.count) < thresholds.*cause.threshold)
    return cause.below == Cause::Below::kInfo ? std::optional(Severity::kInfo) : std::nullopt;
  const bool minor = cause.is_minor != nullptr && cause.is_minor(open.finding, open.share(), thresholds);
  return minor ? Severity::kInfo : cause.severity;
}

void FindingAggregator::assess(OpenFinding& open) {
  Finding& finding = open.finding;
  const std::optional<Severity> severity =
      open.recovered() || open.slight ? Severity::kInfo : severity_of(*open.cause, open);
  if (!severity) return;

  // The host at fault; but if that is this one, the far end, as long as there is only one. That would
  // read as an accusation where the fault is silence.
  const bool about_source = open.host == open.from.address;
  const bool far_end_is_named = open.direction == (about_source ? wire::Direction::kTx : wire::Direction::kRx) &&
                                kKinds[index(finding.kind)].about != About::kSilentReceiver;
  const bool one_far_end = !(about_source ? open.several_destinations : open.several_sources);
  finding.peer = about_source != (far_end_is_named && one_far_end) ? open.from.address : open.to.address;
  if (finding.peer->is_unspecified()) finding.peer.reset();

  open.changed = true;
  if (finding.id != 0 && finding.severity == *severity) return;
  finding.severity = *severity;
  if (finding.id == 0) {
    finding.id = budget_.next_finding_id();
    ++raised_[index(finding.kind)];
  }
  enqueue(open);
}

void FindingAggregator::enqueue(OpenFinding& open) {
  if (!std::exchange(open.queued, true)) queue_.push_back(open.serial);
}

void FindingAggregator::close(OpenFinding& open) {
  Finding& finding = open.finding;
  active_.erase({finding.kind, open.host});
  --active_by_kind_[index(finding.kind)];
  if (finding.id == 0) return void(findings_.erase(std::uint64_t{open.serial}));

  finding.active = false;
  enqueue(open);
  auto& over = over_[finding.severity == Severity::kInfo ? 0 : 1];
  over.push_back(open.serial);
  if (over.size() <= kMostOver) return;
  left_out_ += std::erase(queue_, over.front());
  findings_.erase(over.front());
  over.pop_front();
}

// Two flows that a finding named have become one connection.
void FindingAggregator::on_paired(const FlowView& flow, std::uint64_t vanished_id) {
  std::uint64_t kinds = 0;
  for (const FlowView& half : {flow, *flow.peer()}) {
    if (const Named* named = named_.find(half)) kinds |= named->kinds;
  }
  for (; kinds != 0; kinds &= kinds - 1) {
    const ConnectionRef merged = flow.connection();
    for (const Subject& subject : {Subject{merged.a, merged.b}, Subject{merged.b, merged.a}}) {
      OpenFinding* open = find(kKinds[std::countr_zero(kinds)].kind, subject);
      if (open == nullptr) continue;
      std::vector<ConnectionRef>& named = open->finding.connections;
      const auto is_half = [&](const ConnectionRef& known) { return known.id == vanished_id || known.id == merged.id; };
      const auto first = std::find_if(named.begin(), named.end(), is_half);
      if (first == named.end()) continue;
      *first = merged;
      const auto second = std::find_if(first + 1, named.end(), is_half);
      if (second == named.end()) continue;
      named.erase(second);
      --open->finding.connection_count;
    }
  }
}

void FindingAggregator::note_outage(const PortOutage& outage, Nanos to_system) {
  std::erase_if(outages_,
                [&](const PortOutage& known) { return known.cause == outage.cause && known.from == outage.from; });
  if (outages_.size() == kMostOutages) outages_.pop_front();
  outages_.push_back(outage);
  for (const auto& [key, open] : active_) open->changed |= open->finding.id != 0 && explains(outage, *open, to_system);
}

void FindingAggregator::age() {
  for (auto at = findings_.begin(); at != findings_.end();) {
    OpenFinding& open = at->second;
    const std::uint64_t serial = open.serial;
    ++at;
    if (open.finding.active &&
        (expired(open, timeline_.now) || settings_.muted(open.finding.kind, open.finding.peer))) {
      close(open);
      at = findings_.upper_bound(serial);
    } else if (open.changed && elapsed(open.taken_time, timeline_.now) >= kUpdateInterval) {
      enqueue(open);
    }
  }
}

void FindingAggregator::queue_changed() {
  for (auto& [serial, open] : findings_) {
    if (open.changed) enqueue(open);
  }
}

void FindingAggregator::take(std::vector<Finding>& out, std::size_t most, Nanos to_system) {
  for (; most > 0 && !queue_.empty(); --most) {
    OpenFinding& open = findings_.at(queue_.front());
    queue_.pop_front();
    open.queued = open.changed = false;
    open.taken_time = timeline_.now;
    out.push_back(put_in_words(open, outages_, to_system));
  }
}

std::vector<Finding> FindingAggregator::all(Nanos to_system) const {
  std::vector<Finding> findings;
  for (const auto& [serial, open] : findings_) {
    if (open.finding.id != 0) findings.push_back(put_in_words(open, outages_, to_system));
  }
  std::sort(findings.begin(), findings.end(), [](const Finding& a, const Finding& b) { return worse(a, b); });
  return findings;
}

void FindingAggregator::list_active(std::vector<ActiveFinding>& out) const {
  out.clear();
  for (const auto& [key, open] : active_) {
    const Finding& finding = open->finding;
    if (finding.id != 0 && !open->recovered())
      out.push_back({finding.id, finding.kind, finding.severity, finding.peer.value_or(wire::Address{})});
  }
  std::sort(out.begin(), out.end(), [](const ActiveFinding& a, const ActiveFinding& b) { return a.id < b.id; });
}

void FindingAggregator::write_to(Totals& totals) const {
  totals.findings = raised_;
  totals.findings_left_out = left_out_;
}

}  // namespace rocesniff::analysis
