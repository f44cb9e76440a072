#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"
#include "rocesniff/wire/psn.h"

namespace rocesniff::analysis {

// A flow's place in the table.
using Slot = std::uint32_t;
inline constexpr Slot kNoSlot = 0xffffffff;
inline constexpr std::uint32_t kNoPsn = 0xffffffff;

// The PSNs that a sender may have unacknowledged: 1.4 ms of 1,024-byte packets at 400 Gb/s.
inline constexpr std::int32_t kPsnWindow = 1 << 16;
// So many packets are seldom on their way at once.
inline constexpr std::int32_t kUsualFlight = 256;

// Times are kept within this of zero, so that no timestamp in a file can overflow a difference.
inline constexpr Nanos kTimeLimit = Nanos{4'000'000'000} * kSecond;
inline constexpr Nanos kNever = -kTimeLimit - kSecond * 100'000'000;

// Timestamps in files step back a little now and then, and damaged ones leap by years.
constexpr Nanos elapsed(Nanos from, Nanos to) { return std::clamp<Nanos>(to - from, 0, 1000 * kHour); }

// The PSNs from `begin` up to, but without, `end`.
struct PsnRange {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  static PsnRange only(std::uint32_t psn) { return {psn, wire::psn_add(psn, 1)}; }
  std::uint32_t size() const { return (end - begin) & wire::kPsnMask; }
  bool empty() const { return begin == end; }
  bool contains(std::uint32_t psn) const { return ((psn - begin) & wire::kPsnMask) < size(); }
};

// Where the capture has got to, and what it says that it missed.
struct Timeline {
  Nanos now = 0;            // Of the current packet, or tick.
  std::uint64_t frame = 0;  // Its number, from 1.
  // The latest batch that was announced as blind: frames may be missing before it and within it.
  Nanos blind_batch_start = kNever;
  Nanos blind_batch_end = kNever;
  Nanos restart_time = kNever;
  bool thinned = false;

  bool missed_frames_since(Nanos time) const { return thinned || blind_batch_end >= time; }
};

struct FlowKey {
  static constexpr std::uint32_t kNoQp = 0xffffffff;
  // One DC target serves many initiators, so both directions go by the initiator's QP number, with one of these.
  static constexpr std::uint32_t kFromDcInitiator = 1 << 24;
  static constexpr std::uint32_t kToDcInitiator = 1 << 25;

  wire::Address src;
  wire::Address dst;
  std::uint32_t qp = kNoQp;
  std::uint32_t segment = 0;  // The VLAN and the VNI. Tenants may share all the rest.

  bool is_dc() const { return (qp & (kFromDcInitiator | kToDcInitiator)) != 0; }
  bool same_but_for_segment(const FlowKey& other) const {
    return qp == other.qp && src == other.src && dst == other.dst;
  }
  friend bool operator==(const FlowKey&, const FlowKey&) = default;
};

// It leaves out the segment, so that a flow can be found in all of them.
inline std::uint32_t hash_flow(const wire::Address& src, const wire::Address& dst, std::uint32_t qp) {
  const auto mix = [](std::uint64_t a, std::uint64_t b) {
    const __uint128_t product = __uint128_t{a ^ 0x9e3779b97f4a7c15} * (b ^ 0xc2b2ae3d27d4eb4f);
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  };
  const std::uint64_t ends = mix(src.back() + std::rotl(src.front(), 29), dst.back() + std::rotl(dst.front(), 29));
  const std::uint64_t hash = mix(ends + qp, 0);
  return static_cast<std::uint32_t>(hash ^ hash >> 32);
}

inline std::uint32_t hash_flow(const FlowKey& key) { return hash_flow(key.src, key.dst, key.qp); }

}  // namespace rocesniff::analysis
