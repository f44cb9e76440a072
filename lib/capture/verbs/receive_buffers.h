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

  struct Buffer {
    std::uint32_t line;  // Its place in the pool, in cache lines.
    std::uint32_t length;
  };

  // What a loop over completions needs, in a form that it can keep in registers. It stops at the end of the queue.
  class Cursor {
   public:
    Cursor(const ReceiveBuffers& buffers, std::uint64_t position)
        : pool_(buffers.pool_), next_(&buffers.buffers_[position % buffers.depth()]) {}

    wire::Frame next_frame(std::uint32_t length, std::uint64_t stamp) {
      const Buffer buffer = *next_++;
      const std::uint32_t captured = std::min(length, buffer.length);
      copied_ += captured;
      on_wire_ += length;
      return {pool_ + std::size_t{buffer.line} * kLine, static_cast<Nanos>(stamp), captured, length};
    }
    std::uint64_t copied() const { return copied_; }
    std::uint64_t on_wire() const { return on_wire_; }

   private:
    const std::uint8_t* pool_;
    const Buffer* next_;
    std::uint64_t copied_ = 0;
    std::uint64_t on_wire_ = 0;
  };

  ReceiveBuffers(const QueuePlan& plan, std::uint8_t* pool, Keys keys)
      : plan_(plan), pool_(pool), buffers_(plan.depth), keys_(keys) {
    for (std::size_t index = 0; index < depth(); ++index) set_whole(index, plan.slot != 0);
  }

  std::size_t depth() const { return buffers_.size(); }
  bool whole(std::size_t index) const { return buffers_[index].line < plan_.slices_offset() / kLine; }
  void set_whole(std::size_t index, bool whole) {
    const std::uint32_t length = whole ? plan_.slot : plan_.slice;
    const std::uint64_t offset = (whole ? 0 : plan_.slices_offset()) + index * QueuePlan::in_cache_lines(length);
    buffers_[index] = {static_cast<std::uint32_t>(offset / kLine), length};
  }

  // A request's scatter list: its buffer, and then the null MR if there is one.
  int segment_count() const { return plan_.segments(); }
  std::array<ibv_sge, 2> segments(std::size_t index) const {
    const Buffer buffer = buffers_[index];
    return {{{reinterpret_cast<std::uintptr_t>(pool_ + std::size_t{buffer.line} * kLine), buffer.length, keys_.pool},
             {0, kLongestFrame, keys_.null}}};
  }

 private:
  static constexpr std::size_t kLine = 64;

  QueuePlan plan_;
  std::uint8_t* pool_;
  std::vector<Buffer> buffers_;  // For each request.
  Keys keys_;
};

}  // namespace rocesniff::capture::verbs
