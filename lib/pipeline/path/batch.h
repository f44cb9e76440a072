#pragma once

#include <array>
#include <memory>
#include <span>

#include "rocesniff/base/ring.h"
#include "rocesniff/capture/source.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::pipeline {

// One poll on its way through the stages. Whoever took it from a ring last owns it. One with no frames is a tick.
struct Batch {
  capture::Poll poll;
  bool restart_before = false;  // The first from a source that was opened again.
  bool evidence_only = false;   // The port is overloaded. The tracker then decodes only what it cannot predict.
  bool decoded = false;
  std::shared_ptr<const wire::DecodeOptions> options;
  std::array<wire::Frame, capture::kBatchFrames> frames;
  std::array<wire::Packet, capture::kBatchFrames> packets;

  void decode() {
    if (decoded || evidence_only) return;
    wire::decode(std::span(frames).first(poll.count), *options, std::span(packets).first(poll.count));
    decoded = true;
  }
};

// The rings of one port. The RX stage deals batches to the workers in turn and the tracker collects them in the same
// turn, which keeps wire order with no sorting. Each ring can hold every batch, so a push never fails; while all
// batches are out, frames wait in the source's own queue.
class BatchRings {
 public:
  explicit BatchRings(std::size_t workers) : batches_(16 + 4 * workers), returned_(batches_.size()) {
    const auto make_ring = [this] { return std::make_unique<Ring<Batch*>>(batches_.size()); };
    for (std::size_t i = 0; i < workers; ++i) to_workers_.push_back(make_ring());
    for (std::size_t i = 0; i < std::max<std::size_t>(workers, 1); ++i) to_tracker_.push_back(make_ring());
  }

  // The RX stage's side.
  std::span<Batch> batches() { return batches_; }
  // Returns the worker whose turn it was.
  std::size_t deal(Batch* batch) {
    const std::size_t turn = deal_turn_;
    (to_workers_.empty() ? to_tracker_ : to_workers_)[turn]->push(batch);
    deal_turn_ = next(turn);
    return turn;
  }
  Batch* take_back() { return pop(returned_); }

  // A worker's side.
  bool decode_one(std::size_t worker) {
    Batch* batch = pop(*to_workers_[worker]);
    if (batch == nullptr) return false;
    batch->decode();
    return to_tracker_[worker]->push(batch);
  }

  // The tracker's side.
  Batch* collect() {
    Batch* batch = pop(*to_tracker_[collect_turn_]);
    if (batch != nullptr) collect_turn_ = next(collect_turn_);
    return batch;
  }
  void give_back(Batch* batch) { returned_.push(batch); }

 private:
  static Batch* pop(Ring<Batch*>& ring) {
    Batch* batch = nullptr;
    ring.pop(batch);
    return batch;
  }
  std::size_t next(std::size_t turn) const { return turn + 1 == to_tracker_.size() ? 0 : turn + 1; }

  std::vector<Batch> batches_;
  std::vector<std::unique_ptr<Ring<Batch*>>> to_workers_;
  std::vector<std::unique_ptr<Ring<Batch*>>> to_tracker_;
  Ring<Batch*> returned_;
  alignas(64) std::size_t deal_turn_ = 0;
  alignas(64) std::size_t collect_turn_ = 0;
};

}  // namespace rocesniff::pipeline
