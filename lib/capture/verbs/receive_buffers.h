#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "rocesniff/capture/verbs/queue_plan.h"
#include "rocesniff/wire/frame.h"

namespace rocesniff::capture::verbs {

// Where each request of a queue puts its frame: in its whole slot, or in its slice.
class ReceiveBuffers {
 public:
  struct Keys {
    std::uint32_t pool = 0;
    std::uint32_t null = 0;
  };

  // What a loop over completions needs, in a form that it can keep in registers.
  class Cursor {
   public:
    Cursor(const ReceiveBuffers& buffers, std::uint64_t position)
        : kinds_(buffers.kinds_),
          whole_(buffers.whole_.data()),
          depth_(buffers.whole_.size()),
          index_(position % depth_) {}

    wire::Frame next_frame(std::uint32_t length, std::uint64_t stamp) {
      const Kind& kind = kinds_[whole_[index_]];
      const wire::Frame frame{kind.at(index_), static_cast<Nanos>(stamp), std::min(length, kind.length), length};
      if (++index_ == depth_) index_ = 0;
      copied_ += frame.captured;
      cut_ |= length - frame.captured;
      return frame;
    }
    std::uint64_t copied() const { return copied_; }
    bool any_cut() const { return cut_ != 0; }

   private:
    friend class ReceiveBuffers;
    struct Kind {
      std::uint8_t* first;
      std::uint32_t stride;
      std::uint32_t length;

      std::uint8_t* at(std::size_t index) const { return first + index * stride; }
    };

    std::array<Kind, 2> kinds_;
    const std::uint8_t* whole_;
    std::size_t depth_;
    std::size_t index_;
    std::uint64_t copied_ = 0;
    std::uint32_t cut_ = 0;
  };

  ReceiveBuffers(const QueuePlan& plan, std::uint8_t* pool, Keys keys)
      : kinds_{{{pool + plan.slices_offset(), QueuePlan::in_cache_lines(plan.slice), plan.slice},
                {pool, QueuePlan::in_cache_lines(plan.slot), plan.slot}}},
        whole_(plan.depth, plan.slot != 0),
        keys_(keys),
        segment_count_(plan.segments()) {}

  std::size_t depth() const { return whole_.size(); }
  bool whole(std::size_t index) const { return whole_[index] != 0; }
  void set_whole(std::size_t index, bool whole) { whole_[index] = whole; }

  // A request's scatter list: its buffer, and then the null MR if there is one.
  int segment_count() const { return segment_count_; }
  std::array<ibv_sge, 2> segments(std::size_t index) const {
    const Cursor::Kind& kind = kinds_[whole_[index]];
    return {
        {{reinterpret_cast<std::uintptr_t>(kind.at(index)), kind.length, keys_.pool}, {0, kLongestFrame, keys_.null}}};
  }

 private:
  std::array<Cursor::Kind, 2> kinds_;  // By whether they are whole.
  std::vector<std::uint8_t> whole_;    // For each request.
  Keys keys_;
  int segment_count_;
};

}  // namespace rocesniff::capture::verbs
