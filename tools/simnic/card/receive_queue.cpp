#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "card/objects.h"

namespace rocesniff::simnic {
namespace {

std::uint16_t as_further_room(std::uint64_t bytes) {
  return static_cast<std::uint16_t>(std::min<std::uint64_t>(bytes, UINT16_MAX));
}

[[noreturn]] void abort_on_buffer(const ibv_sge& entry, std::string_view problem) {
  abort_on_misuse(fmt::format("the receive buffer of {} bytes at {:#x} {}", entry.length, entry.addr, problem));
}

inline std::uint64_t offset_in(const Mr& region, const ibv_sge& entry) {
  const std::uint64_t offset = entry.addr - region.iova;
  if (offset > region.length || entry.length > region.length - offset)
    abort_on_buffer(entry, "lies outside its memory region");
  return offset;
}

inline void claim_buffer(Mr& region, const ibv_sge& entry, Receive& receive) {
  const std::uint64_t offset = offset_in(region, entry);
  receive.data = static_cast<std::uint8_t*>(region.addr) + offset;
  receive.room = entry.length;
  // Smaller buffers can share a granule without overlapping.
  if (entry.length < Mr::kGranule) return;
  const std::uint64_t granule = offset / Mr::kGranule;
  std::uint64_t& word = region.posted[granule / 64];
  const std::uint64_t bit = std::uint64_t{1} << granule % 64;
  if ((word & bit) != 0) abort_on_buffer(entry, "is posted twice");
  word |= bit;
  receive.posted_word = &word;
  receive.posted_bit = granule % 64;
}

// Remembers the last key, since a list of requests names the same few regions again and again.
class RegionLookup {
 public:
  explicit RegionLookup(const Qp& qp) : qp_(qp) {}

  // Null if the card would refuse to write there.
  Mr* operator()(std::uint32_t key) {
    if (key != key_) {
      Mr* region = qp_.owner->find_region(key);
      region_ = region != nullptr && region->writable && region->pd == qp_.pd ? region : nullptr;
      key_ = key;
    }
    return region_;
  }

 private:
  const Qp& qp_;
  std::uint32_t key_ = 0;  // No region has this key.
  Mr* region_ = nullptr;
};

}  // namespace

void Qp::describe_pieces(const ibv_recv_wr& request, Receive& receive) {
  scatter.resize(ring.size());
  std::vector<Piece>& pieces = scatter[static_cast<std::size_t>(&receive - ring.data())];
  pieces.clear();
  receive.kind = Receive::kScattered;
  RegionLookup find(*this);
  std::uint64_t total = 0;
  for (const ibv_sge& entry : std::span(request.sg_list, static_cast<std::size_t>(request.num_sge))) {
    const Mr* region = find(entry.lkey);
    if (region == nullptr) {
      receive.kind = Receive::kForbidden;
      return;
    }
    auto* data = region->null ? nullptr : static_cast<std::uint8_t*>(region->addr) + offset_in(*region, entry);
    pieces.push_back({data, entry.length});
    total += entry.length;
  }
  receive.further_room = as_further_room(total - receive.room);
}

int Qp::post(ibv_recv_wr*& requests) {
  RegionLookup find_first(*this);
  RegionLookup find_second(*this);
  // Copies, since the compiler must assume that each store below changes the members.
  Receive* const slots = ring.data();
  const std::uint64_t mask = index_mask;
  const std::uint64_t end = retired + capacity.max_recv_wr;
  const std::uint32_t most_entries = capacity.max_recv_sge;
  std::uint64_t next = tail;
  ibv_recv_wr* request = requests;
  for (; request != nullptr && next != end; request = request->next) {
    const auto entries = static_cast<std::uint32_t>(request->num_sge);
    if (entries > most_entries) break;
    Receive& receive = slots[next++ & mask] = {request->wr_id, nullptr, nullptr, 0, 0, 0, Receive::kWhole};
    const ibv_sge* list = request->sg_list;
    if (Mr* first = entries > 0 ? find_first(list[0].lkey) : nullptr; first != nullptr && !first->null) {
      claim_buffer(*first, list[0], receive);
      if (entries == 1) continue;
      if (const Mr* second = entries == 2 ? find_second(list[1].lkey) : nullptr; second != nullptr && second->null) {
        receive.further_room = as_further_room(list[1].length);
        receive.kind = Receive::kSliced;
        continue;
      }
    }
    describe_pieces(*request, receive);
  }
  tail = next;
  requests = request;
  if (request == nullptr) return 0;
  return next == end ? ENOMEM : EINVAL;
}

ibv_wc_status Qp::receive(const std::uint8_t* frame, std::uint32_t length, std::uint64_t stamp, bool slicing_fails) {
  const std::uint64_t index = head & index_mask;
  const Receive& buffer = take();
  ibv_wc_status status = IBV_WC_SUCCESS;
  if (buffer.kind == Receive::kForbidden || (buffer.kind == Receive::kSliced && slicing_fails)) {
    status = IBV_WC_LOC_PROT_ERR;
  } else if (!buffer.fits(length)) {
    status = IBV_WC_LOC_LEN_ERR;
  } else if (buffer.kind == Receive::kScattered) {
    std::uint32_t done = 0;
    for (const Piece& piece : scatter[index]) {
      const std::uint32_t part = std::min(piece.length, length - done);
      if (piece.data != nullptr) std::copy_n(frame + done, part, piece.data);
      done += part;
    }
  } else {
    std::copy_n(frame, std::min(length, buffer.room), buffer.data);
  }
  completions().push(status == IBV_WC_SUCCESS ? Completion{buffer.wr_id, stamp, length, qp_num, status}
                                              : Completion::failed(buffer.wr_id, qp_num, status));
  if (status == IBV_WC_LOC_PROT_ERR) fail();
  return status;
}

void Qp::retire(std::uint64_t count) {
  // Copies, as in post().
  const Receive* const slots = ring.data();
  const std::uint64_t mask = index_mask;
  const std::uint64_t end = std::min(retired + count, head);
  for (std::uint64_t index = std::exchange(retired, end); index < end; ++index) {
    const Receive& done = slots[index & mask];
    if (done.posted_word != nullptr) *done.posted_word &= ~(std::uint64_t{1} << done.posted_bit);
  }
}

void Qp::fail() {
  state = IBV_QPS_ERR;
  flush();
}

void Qp::flush() {
  while (posted() > 0) completions().push(Completion::failed(take().wr_id, qp_num, IBV_WC_WR_FLUSH_ERR));
}

void Qp::reset() {
  head = tail;
  retire(head - retired);
  completions().forget_completions(qp_num);
  state = IBV_QPS_RESET;
}

void Qp::revoke(const Mr& region) {
  const auto inside = [&region](const std::uint8_t* data) {
    if (region.null) return data == nullptr;
    return reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(region.addr) < region.length;
  };
  const std::span<const std::uint64_t> bits = region.posted;
  for (std::uint64_t index = retired; index < tail; ++index) {
    Receive& buffer = at(index);
    bool uses = region.null ? buffer.kind == Receive::kSliced : inside(buffer.data);
    if (buffer.kind == Receive::kScattered)
      uses = std::ranges::any_of(scatter[index & index_mask], inside, &Piece::data);
    if (uses) buffer.kind = Receive::kForbidden;
    if (!std::less<const std::uint64_t*>()(buffer.posted_word, bits.data()) &&
        std::less<const std::uint64_t*>()(buffer.posted_word, bits.data() + bits.size()))
      buffer.posted_word = nullptr;
  }
}

}  // namespace rocesniff::simnic
