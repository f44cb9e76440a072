#pragma once

#include <cstdint>

#include "rocesniff/base/mapping.h"
#include "rocesniff/store/recorder/excerpt.h"

namespace rocesniff::store {

// A fixed pool of memory for many queues of records, which grow and shrink without fragmenting it. One thread owns it.
class RecordSlab {
 public:
  // All zeros is an empty queue.
  struct Queue {
    std::uint32_t head;
    std::uint32_t tail;
    std::uint32_t records;
  };

  struct Label {
    std::uint64_t number : 48;  // Among its port's packets.
    std::uint64_t link : 16;
    std::uint32_t slot;
    std::uint32_t ordinal;  // Among its slot's packets.
  };

  explicit RecordSlab(std::size_t size);

  static constexpr std::uint32_t needed_for(std::size_t record_size) { return (record_size + kRoom - 1) / kRoom; }
  std::uint32_t free_count() const { return free_count_; }
  bool half_full() const { return free_count_ < capacity_ / 2; }
  // Goes round the pool, so a slot comes up as often as it has chunks. It may be one that has given the chunk back.
  std::uint32_t next_holder();

  // There must be enough free chunks.
  void push(Queue& queue, const Label& label, Bytes record);
  // These three need a queue that is not empty.
  const Label& front(const Queue& queue) const { return chunk(queue.head).label; }
  void pop(Queue& queue);
  void move_front(Queue& from, Queue& to);

  // Copies the records whose ordinal is wanted.
  template <typename Wanted>
  void copy(const Queue& queue, Wanted wanted, Excerpt& out) const {
    for (std::uint32_t first = queue.head, left = queue.records; left > 0; --left) {
      if (wanted(chunk(first).label.ordinal)) copy_record(first, out);
      first = chunk(last_of(first)).next;
    }
  }

 private:
  static constexpr std::size_t kRoom = 108;

  struct Chunk {
    Label label;
    std::uint32_t next;
    std::uint8_t bytes[kRoom];
  };
  static_assert(sizeof(Chunk) == 128, "a chunk is two cache lines, and holds the headers of nearly any packet");

  Chunk& chunk(std::uint32_t place) const { return reinterpret_cast<Chunk*>(memory_.data())[place]; }
  std::size_t record_size(std::uint32_t first) const { return RecordHeader::at(chunk(first).bytes).record_size(); }
  std::uint32_t last_of(std::uint32_t first) const;
  std::uint32_t take_chunk();
  void link(Queue& queue, std::uint32_t first, std::uint32_t last);
  void copy_record(std::uint32_t first, Excerpt& out) const;

  Mapping memory_;
  std::uint32_t capacity_;
  std::uint32_t free_count_;
  std::uint32_t touched_ = 0;  // Chunks from here on were never used, and are not on the free list.
  std::uint32_t free_head_ = 0;
  std::uint32_t hand_ = 0;
};

}  // namespace rocesniff::store
