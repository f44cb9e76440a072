#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/frame.h"

struct tpacket_hdr_v1;

namespace rocesniff::capture::af_packet {

// The TPACKET_V3 ring of a packet socket. The kernel fills its blocks in order, and drops frames while the next one is
// still ours. Owned by the capture thread.
class BlockRing {
 public:
  static constexpr std::uint64_t kSize = 64 << 20;
  // The longest that the kernel keeps a block that has frames in it.
  static constexpr Nanos kRetireAfter = 8 * kMillisecond;

  struct Harvest {
    std::size_t count = 0;
    std::uint64_t token = 0;
    bool blind_before = false;
  };

  // Throws std::system_error.
  BlockRing(int socket, bool ethernet);
  BlockRing(const BlockRing&) = delete;
  BlockRing& operator=(const BlockRing&) = delete;
  ~BlockRing();

  // Each frame's `time` is system time.
  Harvest harvest(std::span<wire::Frame> frames);
  void release(std::uint64_t token) { released_ = token; }
  // Hands the released blocks to the kernel.
  void give_back();
  // Whether the kernel holds frames in a block that it has not yet retired.
  bool frames_pending() const;

 private:
  tpacket_hdr_v1& block(std::uint64_t sequence) const;
  std::uint8_t* block_start(std::uint64_t sequence) const;
  bool is_ours(std::uint64_t sequence) const;
  bool open_next_block();
  wire::Frame take_frame();

  std::uint8_t* memory_ = nullptr;
  bool ethernet_;
  std::vector<bool> gap_before_;  // For each block: the kernel was waiting for it.

  // Blocks so far.
  std::uint64_t read_ = 0;
  std::uint64_t released_ = 0;
  std::uint64_t returned_ = 0;

  std::uint8_t* next_frame_ = nullptr;
  std::uint32_t frames_left_ = 0;  // In block `read_`.
};

}  // namespace rocesniff::capture::af_packet
