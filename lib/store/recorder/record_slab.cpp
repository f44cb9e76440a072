#include "rocesniff/store/recorder/record_slab.h"

#include <algorithm>
#include <utility>

namespace rocesniff::store {

RecordSlab::RecordSlab(std::size_t size) : memory_(size), capacity_(size / sizeof(Chunk)), free_count_(capacity_) {}

std::uint32_t RecordSlab::next_holder() {
  // Odd, so that it reaches every chunk; long, so that it does not follow one connection's burst.
  constexpr std::uint32_t kStride = 4099;
  hand_ = (hand_ + kStride) % capacity_;
  return chunk(hand_).label.slot;
}

std::uint32_t RecordSlab::take_chunk() {
  const bool given_back = free_count_-- > capacity_ - touched_;
  return given_back ? std::exchange(free_head_, chunk(free_head_).next) : touched_++;
}

void RecordSlab::push(Queue& queue, const Label& label, Bytes record) {
  const std::uint32_t first = take_chunk();
  for (std::uint32_t place = first;; place = chunk(place).next = take_chunk()) {
    const std::size_t size = std::min(record.size(), kRoom);
    chunk(place).label = label;
    std::memcpy(chunk(place).bytes, record.data(), size);
    record = record.subspan(size);
    if (record.empty()) return link(queue, first, place);
  }
}

void RecordSlab::link(Queue& queue, std::uint32_t first, std::uint32_t last) {
  (queue.records++ == 0 ? queue.head : chunk(queue.tail).next) = first;
  queue.tail = last;
}

std::uint32_t RecordSlab::last_of(std::uint32_t first) const {
  std::uint32_t last = first;
  for (std::uint32_t left = needed_for(record_size(first)); left > 1; --left) last = chunk(last).next;
  return last;
}

void RecordSlab::pop(Queue& queue) {
  const std::uint32_t first = queue.head;
  queue.head = std::exchange(chunk(last_of(first)).next, free_head_);
  --queue.records;
  free_head_ = first;
  free_count_ += needed_for(record_size(first));
}

void RecordSlab::move_front(Queue& from, Queue& to) {
  const std::uint32_t first = from.head;
  const std::uint32_t last = last_of(first);
  from.head = chunk(last).next;
  --from.records;
  link(to, first, last);
}

void RecordSlab::copy_record(std::uint32_t first, Excerpt& out) const {
  const Label& label = chunk(first).label;
  const std::size_t size = record_size(first);
  std::uint8_t* room = out.add(label.number, static_cast<wire::Link>(label.link), size);
  if (room == nullptr) return;
  for (std::size_t done = 0, place = first; done < size; done += kRoom, place = chunk(place).next) {
    std::memcpy(room + done, chunk(place).bytes, std::min(size - done, kRoom));
  }
}

}  // namespace rocesniff::store
