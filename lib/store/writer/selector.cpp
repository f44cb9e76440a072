#include "rocesniff/store/writer/selector.h"

namespace rocesniff::store {

void Selector::configure(const WriteSettings& settings) {
  filter_ = capture::Filter(settings.filter);
  bytes_per_second_ = settings.write_budget;
  renew_budget();
}

void Selector::add_port() {
  ++port_states_;
  renew_budget();
}

void Selector::renew_budget() {
  budget_.reset();
  if (bytes_per_second_ != 0 && port_states_ != 0) budget_.emplace(bytes_per_second_, port_states_);
}

Selector::Choice Selector::choose(const Block& block, std::uint32_t from, std::uint32_t to, Nanos now) {
  const Records all = block.records(from, to);
  const std::size_t port = block.port_state->index;
  if (budget_) budget_->refill(now);
  if (filter_.empty() && (!budget_ || budget_->admit_all(port, all.bytes.size()))) return {all};

  Choice choice;
  chosen_.clear();
  for (std::uint32_t i = from; i < to; ++i) {
    const Priority priority = block.entry(i).priority();
    // Under load this is nearly every packet, and it touches only the index.
    if (choice.thinned && priority == Priority::kOrdinary) continue;
    const Bytes record = block.record(i);
    if (!filter_.empty() && !filter_.matches(decode_record(block.link, record.data()), block.link)) continue;
    if (budget_ && !budget_->admit(port, priority, record.size())) {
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
