#include "rocesniff/analysis/table/series.h"

#include <algorithm>

namespace rocesniff::analysis {
namespace {

constexpr Nanos kClaimLasts = kMinute;
constexpr Nanos kBarLasts = 100 * kMillisecond;
constexpr double kDisplacementsPerSecond = 1;
constexpr double kMostDisplacementsAtOnce = 500;
constexpr std::size_t kMostRetired = 4096;

constexpr std::array kSeriesFields{&SeriesCounts::packets, &SeriesCounts::bytes,       &SeriesCounts::cnp,
                                   &SeriesCounts::ce,      &SeriesCounts::icrc_errors, &SeriesCounts::resent,
                                   &SeriesCounts::naks};

SeriesCounts series_counts(const Flow& flow, const FlowCounts& counts) {
  return {.packets = flow.packets,
          .bytes = flow.bytes,
          .cnp = counts.cnp_charged,
          .ce = counts.ce,
          .icrc_errors = counts.icrc_errors,
          .resent = counts.resent,
          .naks = counts.seq_naks + counts.rnr_naks + counts.fatal_naks};
}

FlowKey series_key(const FlowSeries& series) { return {series.src, series.dst, series.qp}; }

}  // namespace

SeriesTable::SeriesTable(FlowTable& flows, Budget& budget) : flows_(flows), share_(budget.series, budget.trackers) {}

void SeriesTable::admit(Slot slot, Nanos now) {
  if (flows_.detail(slot).series != Detail::kNoSeries) return;
  if (const auto kept = by_key_.find(flows_.flow(slot).key); kept != by_key_.end()) {
    attach(kept->second, slot);
  } else if (share_.take()) {
    add(slot);
    bar_time_ = std::min(bar_time_, now - kBarLasts);
  }
}

void SeriesTable::offer(Slot slot, Claim claim, Nanos now) {
  const Detail& detail = flows_.detail(slot);
  admit(slot, now);
  if (detail.series == Detail::kNoSeries) {
    if (!displace({claim, recent_rate(flows_.flow(slot), detail, now)}, now)) return;
    add(slot);
  }
  Entry& entry = entries_[detail.series];
  if (claim >= entry.claim || elapsed(entry.claim_time, now) > kClaimLasts) {
    entry.claim = claim;
    entry.claim_time = now;
  }
}

bool SeriesTable::displace(const Standing& newcomer, Nanos now) {
  if (entries_.empty()) return false;
  Allowance& allowance = allowances_[static_cast<std::size_t>(newcomer.claim)];
  allowance.left = std::min(allowance.left + kDisplacementsPerSecond * to_seconds(elapsed(allowance.time, now)),
                            kMostDisplacementsAtOnce);
  allowance.time = now;
  // Twice the rate, or flows of about one weight would keep changing places.
  const Standing handicapped{newcomer.claim, newcomer.rate / 2};
  if (allowance.left < 1 || (handicapped <= bar_ && elapsed(bar_time_, now) < kBarLasts)) return false;
  const std::uint32_t at = weakest(now);
  bar_ = standing(entries_[at], now);
  bar_time_ = now;
  if (handicapped <= bar_) return false;
  --allowance.left;
  retire(at);
  return true;
}

SeriesTable::Standing SeriesTable::standing(const Entry& entry, Nanos now) const {
  const Claim claim = elapsed(entry.claim_time, now) > kClaimLasts ? Claim::kNone : entry.claim;
  if (entry.slot == kNoSlot) return {claim, -to_seconds(elapsed(entry.release_time, now))};
  const Flow& flow = flows_.flow(entry.slot);
  const double rate = recent_rate(flow, flows_.detail(entry.slot), now);
  return {claim, rate > 0 ? rate : -to_seconds(elapsed(flow.last_time, now))};  // The longest idle goes first.
}

std::uint32_t SeriesTable::weakest(Nanos now) const {
  std::uint32_t found = 0;
  Standing lowest = standing(entries_[0], now);
  for (std::uint32_t at = 1; at < entries_.size(); ++at) {
    if (const Standing other = standing(entries_[at], now); other < lowest) {
      lowest = other;
      found = at;
    }
  }
  return found;
}

void SeriesTable::add(Slot slot) {
  const FlowKey& key = flows_.flow(slot).key;
  Entry entry{.shown = {.src = key.src, .dst = key.dst, .qp = key.qp}};
  if (auto earlier = retired_.extract(key)) entry.shown.counts = earlier.mapped();
  const auto at = static_cast<std::uint32_t>(entries_.size());
  entries_.push_back(entry);
  by_key_[key] = at;
  attach(at, slot);
}

void SeriesTable::attach(std::uint32_t at, Slot slot) {
  entries_[at].slot = slot;
  entries_[at].taken = series_counts(flows_.flow(slot), flows_.detail(slot).counts);
  flows_.detail(slot).series = at;
}

void SeriesTable::release(Slot slot) {
  const std::uint32_t at = std::exchange(flows_.detail(slot).series, Detail::kNoSeries);
  if (at == Detail::kNoSeries) return;
  collect(entries_[at]);
  entries_[at].slot = kNoSlot;
  entries_[at].release_time = flows_.flow(slot).last_time;
}

void SeriesTable::retire(std::uint32_t at) {
  if (entries_[at].slot != kNoSlot) release(entries_[at].slot);
  if (retired_.size() == kMostRetired) retired_.clear();
  retired_[series_key(entries_[at].shown)] = entries_[at].shown.counts;
  by_key_.erase(series_key(entries_[at].shown));
  entries_[at] = entries_.back();
  entries_.pop_back();
  if (at == entries_.size()) return;
  by_key_[series_key(entries_[at].shown)] = at;
  if (entries_[at].slot != kNoSlot) flows_.detail(entries_[at].slot).series = at;
}

void SeriesTable::collect(Entry& entry) {
  const Flow& flow = flows_.flow(entry.slot);
  const Detail& detail = flows_.detail(entry.slot);
  const SeriesCounts counts = series_counts(flow, detail.counts);
  for (const auto field : kSeriesFields) {
    entry.shown.counts.*field += counts.*field - entry.taken.*field;
    in_series_.*field += counts.*field - entry.taken.*field;
  }
  entry.taken = counts;
  entry.shown.direction = detail.direction;
  entry.shown.src_qp = flow.paired() ? std::optional(flows_.flow(flow.peer).key.qp) : std::nullopt;
}

void SeriesTable::fill(Snapshot& out, const SeriesCounts& all, Nanos now) {
  while (share_.owes_one()) {
    retire(weakest(now));
    share_.give_back();
  }
  out.series.clear();
  for (Entry& entry : entries_) {
    if (entry.slot != kNoSlot) collect(entry);
    out.series.push_back(entry.shown);
  }
  for (const auto field : kSeriesFields) out.other.*field = all.*field - in_series_.*field;
}

}  // namespace rocesniff::analysis
