#include "rocesniff/pipeline/path/rx_stage.h"

#include <utility>

namespace rocesniff::pipeline {

RxStage::RxStage(BatchRings& rings, Wakeup& drained_wakeup, bool may_shed)
    : rings_(rings), drained_wakeup_(drained_wakeup) {
  if (may_shed) shedding_.emplace();
  for (Batch& batch : rings.batches()) free_.push_back(&batch);
}

void RxStage::lend(capture::Source& source) { lent_.store(&source, std::memory_order_release); }

void RxStage::set_decode_options(const wire::DecodeOptions& options) {
  new_options_.draft() = std::make_shared<const wire::DecodeOptions>(options);
  new_options_.publish();
}

bool RxStage::adopt_source() {
  source_ = lent_.load(std::memory_order_acquire);
  if (source_ == nullptr) return false;
  ended_ = false;
  restart_pending_ = std::exchange(had_source_, true);
  return true;
}

Batch* RxStage::next(Nanos now, Cpu cpu) {
  if ((source_ == nullptr && !adopt_source()) || ended_ || free_.empty()) return nullptr;

  Batch& batch = *free_.back();
  capture::Poll& poll = batch.poll = source_->poll(batch.frames);
  ended_ = poll.ended;
  slack_ = poll.slack;
  blind_pending_ |= poll.blind_before;
  if (poll.count == 0 && !ended_ && now - last_dealt_ < kTickInterval) return nullptr;

  free_.pop_back();
  last_dealt_ = now;
  poll.blind_before = std::exchange(blind_pending_, false);
  batch.restart_before = std::exchange(restart_pending_, false);
  const std::uint64_t dropped = dropped_.load(std::memory_order_relaxed);
  const bool strained = poll.half_full || (cpu.short_soon && poll.count == batch.frames.size());
  batch.evidence_only = shedding_ && poll.link == wire::Link::kEthernet &&
                        shedding_->update(now, cpu.short_now && poll.blind_before && poll.count > 0,
                                          dropped == kNoCount ? std::nullopt : std::optional(dropped), strained);
  source_->set_icrcs_wanted(!batch.evidence_only);
  batch.decoded = false;
  give_options(batch);
  return &batch;
}

void RxStage::give_options(Batch& batch) {
  if (new_options_.refresh()) options_ = new_options_.current();
  if (batch.poll.count > 0 && options_->link != batch.poll.link) {
    auto changed = std::make_shared<wire::DecodeOptions>(*options_);
    changed->link = batch.poll.link;
    options_ = std::move(changed);
  }
  if (batch.options != options_) batch.options = options_;
}

void RxStage::take_back() {
  while (Batch* batch = rings_.take_back()) {
    if (batch->poll.count > 0) source_->release(batch->poll.token);
    free_.push_back(batch);
  }
  if (source_ != nullptr && ended_ && batches_out() == 0) {
    source_ = nullptr;
    lent_.store(nullptr, std::memory_order_release);
    drained_wakeup_.ring();
  }
}

}  // namespace rocesniff::pipeline
