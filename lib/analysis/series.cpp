#include "rocesniff/analysis/series.h"

#include <algorithm>

namespace rocesniff::analysis {
namespace {

constexpr Nanos kClaimLasts = kMinute;
constexpr Nanos kBarLasts = 100 * kMillisecond;

constexpr std::array kSeriesFields{&SeriesCounts::packets, &SeriesCounts::bytes,       &SeriesCounts::cnp,
                                   &SeriesCounts::ce,      &SeriesCounts::icrc_errors, &SeriesCounts::resent,
                                   &SeriesCounts::naks};

SeriesCounts series_counts(const FlowView& view) {
  const FlowCounts& counts = view.cold().counts;
  return {.packets = view.flow().packets,
          .bytes = view.flow().bytes,
          .cnp = counts.cnp_charged,
          .ce = counts.ce,
          .icrc_errors = counts.icrc_errors,
          .resent = counts.resent,
          .naks = counts.seq_naks + counts.rnr_naks + counts.fatal_naks};
}

// The labels name no VLAN or VNI, so of two tenants with equal ones only the first has the series.
FlowKey labels_of(const FlowView& view) {
  const FlowKey& key = view.flow().key;
  return {key.src, key.dst, key.qp & wire::kMaxQp};
}

bool is_dc_initiator(const FlowView& view) { return (view.flow().key.qp & FlowKey::kFromDcInitiator) != 0; }

TokenBucket displacement_limit() { return {1, 500}; }

}  // namespace

SeriesTable::SeriesTable(const FlowTable& flows, const Timeline& timeline, Budget& budget)
    : flows_(flows),
      timeline_(timeline),
      share_(budget.series, budget.trackers),
      displacements_{displacement_limit(), displacement_limit(), displacement_limit()} {}

void SeriesTable::add_dc_request(const wire::Frame& frame, const wire::Packet& packet, bool resent) {
  const FlowKey labels{packet.src, packet.dst, packet.dest_qp};
  const auto kept = by_labels_.find(labels);
  if (kept == by_labels_.end() && !share_.take()) return;
  Entry& entry = kept != by_labels_.end() ? entries_[kept->second] : add(labels);
  const SeriesCounts counts{.packets = 1,
                            .bytes = frame.wire_length,
                            .ce = packet.has(wire::Packet::kCongested),
                            .icrc_errors = packet.icrc == wire::Icrc::kBad,
                            .resent = resent};
  for (const auto field : kSeriesFields) {
    entry.shown.counts.*field += counts.*field;
    in_series_.*field += counts.*field;
  }
  entry.shown.direction = packet.direction;
  entry.release_time = timeline_.now;
}

SeriesTable::Entry* SeriesTable::admit(const FlowView& flow) {
  if (is_dc_initiator(flow)) return nullptr;
  if (const auto kept = by_labels_.find(labels_of(flow)); kept != by_labels_.end()) {
    Entry& entry = entries_[kept->second];
    if (entry.slot == kNoSlot) attach(entry, flow);
    return &entry;
  }
  if (!share_.take()) return nullptr;
  bar_time_ = kNever;
  return &add(flow);
}

void SeriesTable::offer(const FlowView& flow, Claim claim) {
  if (is_dc_initiator(flow)) return;
  Entry* entry = admit(flow);
  if (entry == nullptr && displace({claim, flow.recent_rate(timeline_.now)})) entry = &add(flow);
  if (entry != nullptr && (claim >= entry->claim || elapsed(entry->claim_time, timeline_.now) > kClaimLasts)) {
    entry->claim = claim;
    entry->claim_time = timeline_.now;
  }
}

bool SeriesTable::displace(const Standing& newcomer) {
  TokenBucket& allowance = displacements_[static_cast<std::size_t>(newcomer.claim)];
  allowance.refill(timeline_.now);
  // Twice the rate, or flows of about one weight would keep changing places.
  const Standing handicapped{newcomer.claim, newcomer.rate / 2};
  if (entries_.empty() || allowance.level() < 1 ||
      (handicapped <= bar_ && elapsed(bar_time_, timeline_.now) < kBarLasts))
    return false;

  const std::size_t at = weakest();
  bar_ = standing(entries_[at]);
  bar_time_ = timeline_.now;
  if (handicapped <= bar_) return false;
  retire(at);
  return allowance.take(1);
}

SeriesTable::Standing SeriesTable::standing(const Entry& entry) const {
  const Nanos now = timeline_.now;
  const Claim claim = elapsed(entry.claim_time, now) > kClaimLasts ? Claim::kNone : entry.claim;
  if (entry.slot == kNoSlot) return {claim, -to_seconds(elapsed(entry.release_time, now))};
  const FlowView flow(flows_, entry.slot);
  const double rate = flow.recent_rate(now);
  return {claim, rate > 0 ? rate : -to_seconds(elapsed(flow.flow().last_time, now))};  // The longest idle goes first.
}

std::size_t SeriesTable::weakest() const {
  const auto lesser = [this](const Entry& a, const Entry& b) { return standing(a) < standing(b); };
  return std::min_element(entries_.begin(), entries_.end(), lesser) - entries_.begin();
}

SeriesTable::Entry& SeriesTable::add(const FlowKey& labels) {
  by_labels_[labels] = entries_.size();
  Entry& entry = entries_.emplace_back(Entry{.shown = {.src = labels.src, .dst = labels.dst, .qp = labels.qp}});
  if (const SeriesCounts* earlier = retired_.find(labels)) entry.shown.counts = *earlier;
  return entry;
}

SeriesTable::Entry& SeriesTable::add(const FlowView& flow) {
  Entry& entry = add(labels_of(flow));
  attach(entry, flow);
  return entry;
}

void SeriesTable::attach(Entry& entry, const FlowView& flow) {
  entry.slot = flow.slot();
  entry.taken = series_counts(flow);
}

void SeriesTable::on_end(const FlowView& flow) {
  const auto found = by_labels_.find(labels_of(flow));
  if (found == by_labels_.end() || entries_[found->second].slot != flow.slot()) return;
  Entry& entry = entries_[found->second];
  collect(entry);
  entry.slot = kNoSlot;
  entry.release_time = flow.flow().last_time;
}

void SeriesTable::retire(std::size_t at) {
  const auto labels = [](const Entry& entry) { return FlowKey{entry.shown.src, entry.shown.dst, entry.shown.qp}; };
  collect(entries_[at]);
  retired_.add(labels(entries_[at])) = entries_[at].shown.counts;
  by_labels_[labels(entries_.back())] = at;
  by_labels_.erase(labels(entries_[at]));
  entries_[at] = entries_.back();
  entries_.pop_back();
}

void SeriesTable::collect(Entry& entry) {
  if (entry.slot == kNoSlot) return;
  const FlowView flow(flows_, entry.slot);
  const SeriesCounts counts = series_counts(flow);
  for (const auto field : kSeriesFields) {
    entry.shown.counts.*field += counts.*field - entry.taken.*field;
    in_series_.*field += counts.*field - entry.taken.*field;
  }
  entry.taken = counts;
  entry.shown.direction = flow.direction();
  entry.shown.src_qp = flow.flow().paired() ? flow.source().qp : std::nullopt;
}

void SeriesTable::fill(Snapshot& out, const SeriesCounts& all) {
  while (share_.owes_one()) {
    retire(weakest());
    share_.give_back();
  }
  out.series.clear();
  for (Entry& entry : entries_) {
    collect(entry);
    out.series.push_back(entry.shown);
  }
  for (const auto field : kSeriesFields) out.other.*field = all.*field - in_series_.*field;
}

void PeerLatencies::on_review(const FlowView& responder) {
  const HostPair& hosts = responder.hosts();
  if (hosts.latency.samples == 0 || responder.direction() == wire::Direction::kTx) return;
  const Latency before = std::exchange(taken_[hosts], hosts.latency);
  const Latency added{hosts.latency.samples - before.samples, hosts.latency.sum - before.sum};
  if (added.samples == 0) return;

  const Nanos now = timeline_.now;
  auto peer =
      std::find_if(peers_.begin(), peers_.end(), [&](const Peer& known) { return known.shown.peer == hosts.src; });
  if (peer == peers_.end() && peers_.size() < kMostPeers)
    peer = peers_.insert(peer, Peer{.shown = {.peer = hosts.src}});
  if (peer == peers_.end()) {
    const auto slowness = [&](const Peer& known) { return elapsed(known.time, now) > kClaimLasts ? 0 : known.recent; };
    peer = std::min_element(peers_.begin(), peers_.end(),
                            [&](const Peer& a, const Peer& b) { return slowness(a) < slowness(b); });
    displacements_.refill(now);
    if (added.mean() <= 2 * slowness(*peer) || !displacements_.take(1)) return;
    *peer = {.shown = {.peer = hosts.src}};
  }
  peer->shown.latency.samples += added.samples;
  peer->shown.latency.sum += added.sum;
  peer->recent = added.mean();
  peer->time = now;
}

void PeerLatencies::fill(Snapshot& out) const {
  out.peers.clear();
  for (const Peer& peer : peers_) out.peers.push_back(peer.shown);
}

}  // namespace rocesniff::analysis
