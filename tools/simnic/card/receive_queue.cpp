// How a card reads receive WQEs, and fills their buffers.
#include <endian.h>
#include <fmt/core.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <span>
#include <tuple>

#include "card/objects.h"

namespace rocesniff::simnic {
namespace {

// mlx4's segments and end marker are the same as mlx5's.
ibv_sge segment_of(const std::uint8_t* wqe, std::size_t index) {
  const mlx5_wqe_data_seg& segment = reinterpret_cast<const mlx5_wqe_data_seg*>(wqe)[index];
  return {be64toh(segment.addr), be32toh(segment.byte_count), be32toh(segment.lkey)};
}

std::uint16_t as_further_room(std::uint64_t bytes) {
  return static_cast<std::uint16_t>(std::min<std::uint64_t>(bytes, UINT16_MAX));
}

[[noreturn]] void abort_on_buffer(std::uint32_t length, std::uint64_t address, const char* problem) {
  abort_on_misuse(fmt::format("the receive buffer of {} bytes at {:#x} {}", length, address, problem));
}

// What a loop needs of an Mr, in a form that it can keep in registers.
struct Region {
  static Region of(Mr* mr) {
    return mr == nullptr ? Region{} : Region{mr->start, mr->iova, mr->length, mr->posted.data(), mr->handle};
  }

  std::uint8_t* start = nullptr;
  std::uint64_t iova = 0;
  std::uint64_t length = 0;
  std::uint64_t* posted = nullptr;
  std::uint32_t key = 0;
};

inline std::uint64_t offset_in(const Region& region, const ibv_sge& entry) {
  const std::uint64_t offset = entry.addr - region.iova;
  if (offset > region.length || entry.length > region.length - offset)
    abort_on_buffer(entry.length, entry.addr, "lies outside its memory region");
  return offset;
}

inline Receive claim_buffer(const Region& region, const ibv_sge& entry) {
  const std::uint64_t offset = offset_in(region, entry);
  // Smaller buffers can share a granule without overlapping.
  if (entry.length < Mr::kGranule) return {.data = region.start + offset, .room = entry.length};
  const std::uint64_t granule = offset / Mr::kGranule;
  std::uint64_t& word = region.posted[granule / 64];
  const std::uint64_t bit = std::uint64_t{1} << granule % 64;
  if ((word & bit) != 0) abort_on_buffer(entry.length, entry.addr, "is posted twice");
  word |= bit;
  return {region.start + offset, &word, entry.length, 0, static_cast<std::uint8_t>(granule % 64), Receive::kWhole};
}

// Null if the card would refuse to write there.
Mr* writable_region(const Qp& qp, std::uint32_t key) {
  const auto found = std::ranges::find(qp.context->mrs, key, &Mr::handle);
  return found != qp.context->mrs.end() && found->writable && found->pd == qp.pd ? &*found : nullptr;
}

}  // namespace

void Qp::read_doorbell() {
  if (state == IBV_QPS_RESET) return;
  // In this order, since the program frees a completion before it posts that buffer again.
  const std::uint64_t count = (be32toh(__atomic_load_n(doorbell, __ATOMIC_ACQUIRE)) - tail) & 0xffff;
  if (count == 0) return;
  completions->read_consumer_index();
  if (tail + count - retired > receives.size())
    abort_on_misuse("the receive doorbell passes the end of the ring, or a WQE whose completion was not polled");
  fetch(count);
  if (state == IBV_QPS_ERR) fail();
}

void Qp::fetch(std::uint64_t count) {
  // Copies, since the compiler must assume that each store below changes the members.
  Receive* const slots = receives.data();
  const std::uint64_t mask = receives.size() - 1;
  const std::uint64_t end = tail + count;
  const auto [ring, size, entries] = std::tuple(wqes, wqe_size, segments);
  Region region;
  for (std::uint64_t index = std::exchange(tail, end); index < end; ++index) {
    const std::uint8_t* wqe = ring + (index & mask) * size;
    Receive& receive = slots[index & mask];
    const ibv_sge first = segment_of(wqe, 0);
    if (region.posted == nullptr || region.key != first.lkey) region = Region::of(writable_region(*this, first.lkey));
    if (region.posted == nullptr) {
      receive = {};
    } else {
      receive = claim_buffer(region, first);
      const ibv_sge second = entries > 1 ? segment_of(wqe, 1) : ibv_sge{.lkey = MLX5_INVALID_LKEY};
      if (second.lkey == MLX5_INVALID_LKEY) continue;
      if (second.lkey == Mr::kNullKey && (entries == 2 || segment_of(wqe, 2).lkey == MLX5_INVALID_LKEY)) {
        receive.further_room = as_further_room(second.length);
        receive.kind = Receive::kSliced;
        continue;
      }
    }
    fetch_scattered(index & mask);
  }
}

void Qp::fetch_scattered(std::uint64_t index) {
  scatter.resize(receives.size());
  std::vector<Piece>& pieces = scatter[index];
  Receive& receive = receives[index];
  pieces.clear();
  receive.kind = Receive::kScattered;
  std::uint64_t total = 0;
  for (std::uint32_t i = 0; i < segments; ++i) {
    const ibv_sge entry = segment_of(wqes + index * wqe_size, i);
    if (entry.lkey == MLX5_INVALID_LKEY) break;
    Mr* region = writable_region(*this, entry.lkey);
    if (region == nullptr && entry.lkey != Mr::kNullKey) {
      receive.kind = Receive::kForbidden;
      return;
    }
    pieces.push_back(
        {region == nullptr ? nullptr : region->start + offset_in(Region::of(region), entry), entry.length});
    total += entry.length;
  }
  receive.further_room = as_further_room(total - receive.room);
}

ibv_wc_status Qp::receive(const std::uint8_t* frame, std::uint32_t length, std::uint64_t stamp, bool slicing_fails) {
  const std::uint64_t index = head++;
  const Receive& buffer = at(index);
  ibv_wc_status status = IBV_WC_SUCCESS;
  if (buffer.kind == Receive::kForbidden || (buffer.kind == Receive::kSliced && slicing_fails)) {
    status = IBV_WC_LOC_PROT_ERR;
  } else if (!buffer.fits(length)) {
    status = IBV_WC_LOC_LEN_ERR;
  } else if (buffer.kind == Receive::kScattered) {
    std::uint32_t done = 0;
    for (const Piece& piece : scatter[index % receives.size()]) {
      const std::uint32_t part = std::min(piece.length, length - done);
      if (piece.data != nullptr) std::copy_n(frame + done, part, piece.data);
      done += part;
    }
  } else {
    std::copy_n(frame, std::min(length, buffer.room), buffer.data);
  }
  completions->push(*this, index,
                    status == IBV_WC_SUCCESS ? Completion{stamp, length, status} : Completion::failed(status));
  if (status == IBV_WC_LOC_PROT_ERR) fail();
  return status;
}

void Qp::retire(std::uint64_t count) {
  // Copies, as in fetch().
  const Receive* const slots = receives.data();
  const std::uint64_t mask = receives.size() - 1;
  const std::uint64_t end = retired + count;
  for (std::uint64_t index = std::exchange(retired, end); index < end; ++index) {
    const Receive& done = slots[index & mask];
    if (done.posted_word != nullptr) *done.posted_word &= ~(std::uint64_t{1} << done.posted_bit);
  }
}

void Qp::fail() {
  state = IBV_QPS_ERR;
  while (posted() > 0) completions->push(*this, head++, Completion::failed(IBV_WC_WR_FLUSH_ERR));
}

void Qp::reset() {
  completions->forget(*this);
  retire(tail - retired);
  retired = head = tail = 0;
  state = IBV_QPS_RESET;
}

void Qp::revoke(const Mr& region) {
  const auto inside = [&region](const std::uint8_t* data) {
    return reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(region.start) < region.length;
  };
  const std::span<const std::uint64_t> bits = region.posted;
  for (std::uint64_t index = retired; index < tail; ++index) {
    Receive& buffer = at(index);
    if (buffer.kind == Receive::kScattered ? std::ranges::any_of(scatter[index % receives.size()], inside, &Piece::data)
                                           : inside(buffer.data))
      buffer.kind = Receive::kForbidden;
    if (!std::less<const std::uint64_t*>()(buffer.posted_word, bits.data()) &&
        std::less<const std::uint64_t*>()(buffer.posted_word, bits.data() + bits.size()))
      buffer.posted_word = nullptr;
  }
}

}  // namespace rocesniff::simnic
