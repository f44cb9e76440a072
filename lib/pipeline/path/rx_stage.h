#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "rocesniff/base/latest.h"
#include "rocesniff/base/wakeup.h"
#include "rocesniff/pipeline/path/batch.h"
#include "rocesniff/pipeline/path/load_shedding.h"

namespace rocesniff::pipeline {

// The first stage of a port: turns polls into batches, and gives the buffers back once the tracker has done with them.
// Owned by the port's capture thread, but for the last group of methods.
class RxStage {
 public:
  static constexpr Nanos kLongestNap = kMillisecond;

  // With `may_shed`, an overloaded port keeps only evidence.
  RxStage(BatchRings& rings, Wakeup& drained_wakeup, bool may_shed = false);

  struct Cpu {
    bool short_now = false;
    bool short_soon = false;
  };
  // The next batch to deal, or null. Frames that a port loses to the copy budget or a short queue are no reason to
  // shed.
  Batch* next(Nanos now, Cpu cpu);
  void take_back();

  std::size_t batches_out() const { return rings_.batches().size() - free_.size(); }
  bool out_of_batches() const { return free_.empty(); }
  // How long the source's queue can be left alone. A closed port must not keep its thread's other ports from napping.
  Nanos longest_nap() const {
    if (source_ == nullptr) return kLongestNap;
    return std::min(longest_nap_.load(std::memory_order_relaxed), slack_ >= kShortestNap ? slack_ : kLongestNap);
  }
  // The last poll emptied a queue that fills so slowly that a nap is safe.
  bool can_nap() const { return slack_ >= kShortestNap; }
  // Null unless there are frames to wait for.
  capture::Source* waitable_source() const { return ended_ || out_of_batches() ? nullptr : source_; }

  // The port's supervising thread. The source is borrowed until drained(), which rings the wakeup.
  void lend(capture::Source& source);
  bool drained() const { return lent_.load(std::memory_order_acquire) == nullptr; }
  void set_decode_options(const wire::DecodeOptions& options);
  void set_dropped(std::optional<std::uint64_t> frames) {
    dropped_.store(frames.value_or(kNoCount), std::memory_order_relaxed);
  }
  void set_longest_nap(Nanos nap) { longest_nap_.store(nap, std::memory_order_relaxed); }

 private:
  static constexpr std::uint64_t kNoCount = ~std::uint64_t{0};
  // A sleep may overrun by as much.
  static constexpr Nanos kShortestNap = 100 * kMicrosecond;
  static constexpr Nanos kTickInterval = 50 * kMillisecond;

  bool adopt_source();
  void give_options(Batch& batch);

  BatchRings& rings_;
  Wakeup& drained_wakeup_;
  std::atomic<capture::Source*> lent_{nullptr};
  std::atomic<Nanos> longest_nap_{0};
  std::atomic<std::uint64_t> dropped_{0};
  Latest<std::shared_ptr<const wire::DecodeOptions>> new_options_;

  std::vector<Batch*> free_;  // A stack, so that the next batch is the one most likely to be in cache.
  std::shared_ptr<const wire::DecodeOptions> options_;
  capture::Source* source_ = nullptr;
  std::optional<LoadShedding> shedding_;
  Nanos last_dealt_ = 0;
  Nanos slack_ = 0;
  bool ended_ = false;
  bool had_source_ = false;
  bool restart_pending_ = false;
  bool blind_pending_ = false;
};

}  // namespace rocesniff::pipeline
