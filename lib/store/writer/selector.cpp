#include "rocesniff/store/writer/selector.h"

#include <algorithm>

namespace rocesniff::store {
namespace {

// A second's worth, and never less than one packet.
TokenBucket one_second_bucket(double bytes_per_second) {
  return {bytes_per_second, std::max(bytes_per_second, 5000.0)};
}

// A link that corrupts everything makes every packet notable, so even those have a limit.
TokenBucket notable_bucket(std::uint64_t budget) {
  constexpr double kBurstSeconds = 16;
  const auto rate = static_cast<double>(std::max(budget, kMiB));
  return {rate, kBurstSeconds * rate};
}

}  // namespace

WriteBudget::WriteBudget(std::uint64_t bytes_per_second)
    : ordinary_(one_second_bucket(static_cast<double>(bytes_per_second))),
      notable_(notable_bucket(bytes_per_second)),
      cnps_(one_second_bucket(static_cast<double>(bytes_per_second) / 10)) {}

void WriteBudget::refill(Nanos now) {
  for (TokenBucket* bucket : {&ordinary_, &notable_, &cnps_}) bucket->refill(now);
  if (ordinary_.fullness() >= 1) spent_ = false;
}

bool WriteBudget::admit(Worth worth, std::size_t bytes) {
  if (admit_all(bytes)) return true;
  spent_ = true;
  return worth != Worth::kOrdinary && (worth == Worth::kCnp ? cnps_ : notable_).take(static_cast<double>(bytes));
}

void Selector::configure(const WriteSettings& settings) {
  filter_ = capture::Filter(settings.filter);
  budget_.reset();
  if (settings.write_budget != 0) budget_.emplace(settings.write_budget);
}

Selector::Choice Selector::choose(const Block& block, std::uint32_t from, std::uint32_t to, Nanos now) {
  const Records all = block.records(from, to);
  if (budget_) budget_->refill(now);
  if (filter_.empty() && (!budget_ || budget_->admit_all(all.bytes.size()))) return {all};

  Choice choice;
  chosen_.clear();
  for (std::uint32_t i = from; i < to; ++i) {
    const Worth worth = block.entry(i).worth();
    // Under load this is nearly every packet, and it touches only the index.
    if (choice.thinned && worth == Worth::kOrdinary) continue;
    const Bytes record = block.record(i);
    if (!filter_.empty() && !filter_.matches(decode_record(block.link, record.data()), block.link)) continue;
    if (budget_ && !budget_->admit(worth, record.size())) {
      choice.thinned = true;
      continue;
    }
    chosen_.insert(chosen_.end(), record.begin(), record.end());
    ++choice.records.count;
  }
  choice.records.bytes = chosen_;
  return choice;
}

}  // namespace rocesniff::store
