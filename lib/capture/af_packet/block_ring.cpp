#include "rocesniff/capture/af_packet/block_ring.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "rocesniff/base/units.h"

namespace rocesniff::capture::af_packet {
namespace {

// Room for a 64 KiB frame that the kernel has coalesced.
constexpr std::uint32_t kBlockSize = 256 * kKiB;
constexpr std::uint32_t kBlocks = BlockRing::kSize / kBlockSize;
constexpr int kVlanTagSize = 4;

template <typename T>
void set_packet_option(int socket, int option, const T& value, const char* name) {
  if (setsockopt(socket, SOL_PACKET, option, &value, sizeof value) != 0) {
    throw std::system_error(errno, std::generic_category(), name);
  }
}

}  // namespace

BlockRing::BlockRing(int socket, bool ethernet) : ethernet_(ethernet), gap_before_(kBlocks) {
  set_packet_option(socket, PACKET_VERSION, int{TPACKET_V3}, "PACKET_VERSION");
  set_packet_option(socket, PACKET_RESERVE, kVlanTagSize, "PACKET_RESERVE");
  const tpacket_req3 request{.tp_block_size = kBlockSize,
                             .tp_block_nr = kBlocks,
                             .tp_frame_size = kBlockSize,
                             .tp_frame_nr = kBlocks,
                             .tp_retire_blk_tov = kRetireAfter / kMillisecond};
  set_packet_option(socket, PACKET_RX_RING, request, "PACKET_RX_RING");
  void* memory = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, socket, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  madvise(memory, kSize, MADV_DONTDUMP);  // It holds tenants' data.
  memory_ = static_cast<std::uint8_t*>(memory);
}

BlockRing::~BlockRing() { munmap(memory_, kSize); }

std::uint8_t* BlockRing::block_start(std::uint64_t sequence) const { return memory_ + sequence % kBlocks * kBlockSize; }

tpacket_hdr_v1& BlockRing::block(std::uint64_t sequence) const {
  return reinterpret_cast<tpacket_block_desc*>(block_start(sequence))->hdr.bh1;
}

bool BlockRing::is_ours(std::uint64_t sequence) const {
  return (std::atomic_ref(block(sequence).block_status).load() & TP_STATUS_USER) != 0;
}

bool BlockRing::frames_pending() const {
  return read_ < returned_ + kBlocks && std::atomic_ref(block(read_).num_pkts).load(std::memory_order_relaxed) != 0;
}

bool BlockRing::open_next_block() {
  while (read_ < returned_ + kBlocks && is_ours(read_)) {
    frames_left_ = block(read_).num_pkts;
    next_frame_ = block_start(read_) + block(read_).offset_to_first_pkt;
    if (frames_left_ > 0) return true;
    if (released_ != read_) return false;  // An empty block waits its turn, since no token will release it.
    released_ = ++read_;
  }
  return false;
}

BlockRing::Harvest BlockRing::harvest(std::span<wire::Frame> frames) {
  Harvest harvest;
  while (harvest.count < frames.size()) {
    if (frames_left_ == 0) {
      auto gap = gap_before_[read_ % kBlocks];
      if ((gap && harvest.count > 0) || !open_next_block()) break;
      harvest.blind_before |= gap;
      gap = false;
    }
    frames[harvest.count++] = take_frame();
    if (--frames_left_ == 0) ++read_;
  }
  harvest.token = read_;
  harvest.blind_before |= harvest.count == 0 && read_ == returned_ + kBlocks;
  return harvest;
}

wire::Frame BlockRing::take_frame() {
  tpacket3_hdr header;
  std::memcpy(&header, next_frame_, sizeof header);
  std::uint8_t* data = next_frame_ + header.tp_mac;
  next_frame_ += header.tp_next_offset;
  wire::Frame frame{data, header.tp_sec * kSecond + header.tp_nsec, header.tp_snaplen, header.tp_len};

  // The kernel keeps the outer VLAN tag beside the frame. PACKET_RESERVE left room to put it back.
  constexpr std::uint32_t kMacs = 2 * ETH_ALEN;
  if (ethernet_ && (header.tp_status & TP_STATUS_VLAN_VALID) != 0 && frame.captured >= kMacs) {
    const bool has_type = (header.tp_status & TP_STATUS_VLAN_TPID_VALID) != 0;
    const std::array<std::uint16_t, 2> tag{htons(has_type ? header.hv1.tp_vlan_tpid : ETH_P_8021Q),
                                           htons(header.hv1.tp_vlan_tci)};
    std::uint8_t* start = data - kVlanTagSize;
    std::memmove(start, data, kMacs);
    std::memcpy(start + kMacs, tag.data(), kVlanTagSize);
    frame = {start, frame.time, frame.captured + kVlanTagSize, frame.wire_length + kVlanTagSize};
  }
  return frame;
}

void BlockRing::give_back() {
  if (returned_ == released_) return;
  const std::uint64_t first = returned_;
  const auto full = [&] { return is_ours(first + kBlocks - 1); };
  // A full ring reopens a quarter at a time, so that what is lost lies between long unbroken runs.
  if (full() && released_ - first < kBlocks / 4) return;
  // Last to first: the kernel resumes only at the first, and then finds them all.
  for (std::uint64_t sequence = released_; sequence-- > first;) {
    block(sequence).num_pkts = 0;
    std::atomic_ref(block(sequence).block_status).store(TP_STATUS_KERNEL);
  }
  gap_before_[first % kBlocks] = released_ - first == kBlocks || full();
  returned_ = released_;
}

}  // namespace rocesniff::capture::af_packet
