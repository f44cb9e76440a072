#include "rocesniff/store/journal/gap_log.h"

#include <algorithm>

namespace rocesniff::store {

void GapLog::add_from_capture(const Gap& gap) {
  Gap joined = held_back_.value_or(gap);
  joined.to = gap.to;
  if (held_back_) joined.packets += gap.packets;
  held_back_ = from_capture_.push(joined) ? std::nullopt : std::optional(joined);
}

void GapLog::set_local(const wire::LocalIdentity& local) {
  local_.draft() = local;
  local_.publish();
}

void GapLog::collect() {
  from_capture_.consume_all([this](const Gap& gap) { add_locked(gap); });
}

void GapLog::add_locked(const Gap& gap) {
  for_files_.add(gap);
  if (gap.cause != Gap::Cause::kCapture && gap.cause != Gap::Cause::kDetached) return;
  if (!recent_.empty() && recent_.back().join_if_touching(gap)) return;
  recent_.push_back(gap);
  if (recent_.size() <= kMostRecent) return;
  recent_[1].join(recent_[0]);
  recent_.pop_front();
}

void GapLog::add(const Gap& gap) {
  const std::lock_guard lock(mutex_);
  collect();
  add_locked(gap);
}

void GapLog::count_missed(std::uint64_t packets, Nanos now) {
  constexpr Nanos kCountsLag = 2 * kSecond;
  const std::lock_guard lock(mutex_);
  collect();
  if (packets == 0) return;
  const auto latest =
      std::find_if(recent_.rbegin(), recent_.rend(), [](const Gap& gap) { return gap.cause == Gap::Cause::kCapture; });
  const Nanos time = latest != recent_.rend() && now - latest->to < kCountsLag ? latest->to : now;
  add_locked({Gap::Cause::kCapture, time, time, packets});
}

std::vector<Gap> GapLog::take_for_files(Nanos time) {
  const std::lock_guard lock(mutex_);
  collect();
  std::vector<Gap>& gaps = for_files_.gaps;
  const auto later =
      std::stable_partition(gaps.begin(), gaps.end(), [time](const Gap& gap) { return gap.from <= time; });
  std::vector<Gap> taken(gaps.begin(), later);
  gaps.erase(gaps.begin(), later);
  return taken;
}

CaptureNotes GapLog::recent(Nanos from, Nanos to, Nanos counted_from) {
  CaptureNotes notes{.local = local()};
  const std::lock_guard lock(mutex_);
  collect();
  for (Gap gap : recent_) {
    if (gap.to < counted_from) gap.packets = 0;
    if (gap.to >= from && gap.from <= to) notes.add(gap);
  }
  return notes;
}

wire::LocalIdentity GapLog::local() {
  const std::lock_guard lock(mutex_);
  local_.refresh();
  return local_.current();
}

}  // namespace rocesniff::store
