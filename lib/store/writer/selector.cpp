#include "rocesniff/store/writer/selector.h"

#include "rocesniff/base/log.h"

namespace rocesniff::store {

void Selector::configure(const WriteSettings& settings) {
  filter_ = capture::Filter(settings.filter);
  renew_budget(settings.write_budget);
}

void Selector::add_port() {
  ++ports_;
  renew_budget(bytes_per_second_);
}

void Selector::renew_budget(std::optional<std::uint64_t> bytes_per_second) {
  if (budget_ && !bytes_per_second_) allowance_ = budget_->allowance();
  bytes_per_second_ = bytes_per_second;
  budget_.reset();
  if (bytes_per_second_ == 0U || ports_ == 0) return;
  budget_.emplace(bytes_per_second_.value_or(WriteBudget::kDefaultRate), ports_, bytes_per_second_ ? 0 : allowance_);
}

void Selector::tell_of_thinning() {
  if (std::exchange(told_of_thinning_, true)) return;
  log::info(
      "{}files are thinned to {} a second. NAKs and CM messages are still written, and diagnosis and incidents still "
      "see "
      "every packet. --write-budget none writes them all",
      bytes_per_second_ ? "" : "the first " + format_size(WriteBudget::kDefaultAllowance) + " is written; from now on ",
      format_size(bytes_per_second_.value_or(WriteBudget::kDefaultRate)));
}

Selector::Choice Selector::choose(const Block& block, std::uint32_t from, std::uint32_t to, Nanos now) {
  constexpr std::size_t kMostChosen = kMiB;
  const std::size_t port = block.port_state->index;
  if (budget_) budget_->refill(now);
  if (filter_.empty() && !(budget_ && budget_->spent(port))) {
    const Records all = block.records(from, to, rebuilt_);
    if (!budget_ || budget_->admit_all(port, all.bytes.size()))
      return {.records = all, .end = from + static_cast<std::uint32_t>(all.count)};
  }

  Choice choice{.end = from};
  chosen_.clear();
  const bool all_ordinary = !block.has_priorities.load(std::memory_order_relaxed);
  Block::RecordRoom room;
  while (choice.end < to && chosen_.size() < kMostChosen) {
    if (choice.thinned > 0 && all_ordinary) {
      choice.thinned += to - std::exchange(choice.end, to);
      break;
    }
    const std::uint32_t i = choice.end++;
    const Priority priority = block.entry(i).priority();
    // Under load this is nearly every packet, and it touches only the index.
    if (choice.thinned > 0 && priority == Priority::kOrdinary) {
      ++choice.thinned;
      continue;
    }
    const Bytes record = block.record(i, room);
    if (!filter_.empty() && !filter_.matches(decode_record(block.link, record.data()), block.link)) continue;
    if (budget_ && !budget_->admit(port, priority, record.size())) {
      ++choice.thinned;
      continue;
    }
    chosen_.insert(chosen_.end(), record.begin(), record.end());
    ++choice.records.count;
  }
  if (choice.thinned > 0) tell_of_thinning();
  choice.records.bytes = chosen_;
  return choice;
}

}  // namespace rocesniff::store
