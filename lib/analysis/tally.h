#pragma once

#include <array>
#include <cstdint>

#include "rocesniff/analysis/flows/basics.h"
#include "rocesniff/analysis/totals.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

inline Nanos round_down(Nanos time, Nanos step) { return time - (time % step + step) % step; }

// The counts that need no flow, in the form that is cheapest to add to.
class Tally {
 public:
  // A mirror's copy is a packet too, but it repeats no signal.
  [[gnu::always_inline]] void add_packet(const wire::Frame& frame, const wire::Packet& packet, Nanos time,
                                         bool is_copy = false, bool new_mark = true) {
    const auto direction = static_cast<std::size_t>(packet.direction);
    Volume& volume = by_opcode_[packet.opcode][direction];
    ++volume.packets;
    volume.bytes += frame.wire_length;
    const bool marked = packet.has(wire::Packet::kCongested);
    ++by_verdict_[direction][static_cast<std::size_t>(packet.icrc)][!marked    ? packet.traffic_class & 3
                                                                    : new_mark ? 3
                                                                               : kRepeatedMark];
    move_to(time);
    millisecond_.bytes += frame.wire_length;
    millisecond_.ce += marked && new_mark;
    if (packet.has(wire::Packet::kCnp | wire::Packet::kMad) && !is_copy) add_signals(frame, packet);
  }
  // Packets like this one, unmarked, that came in the millisecond of `time`.
  void add_run(const wire::Packet& packet, std::uint64_t packets, std::uint64_t bytes, Nanos time) {
    const auto direction = static_cast<std::size_t>(packet.direction);
    by_opcode_[packet.opcode][direction].packets += packets;
    by_opcode_[packet.opcode][direction].bytes += bytes;
    by_verdict_[direction][static_cast<std::size_t>(packet.icrc)][packet.traffic_class & 3] += packets;
    move_to(time);
    millisecond_.bytes += bytes;
  }
  void add_other(const wire::Packet& packet);

  // Fills in its part of `totals`.
  void write_to(Totals& totals, Nanos now) const;

 private:
  struct Volume {
    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;
  };
  struct Period {
    Nanos start = kNever;
    Peak peak;
  };
  static constexpr std::size_t kRepeatedMark = 4;  // Beside the four ECN codepoints.
  static constexpr Nanos kPeriod = 5 * kSecond;
  static constexpr std::size_t kPeriods = kMinute / kPeriod + 1;

  // A timestamp that steps back a little stays in the current millisecond.
  void move_to(Nanos time) {
    if (static_cast<std::uint64_t>(millisecond_end_ - 1 - time) >= kSecond) start_millisecond(time);
  }
  void start_millisecond(Nanos time);
  void add_signals(const wire::Frame& frame, const wire::Packet& packet);

  Nanos millisecond_end_ = kNever;
  Peak millisecond_;
  std::array<std::array<std::array<std::uint64_t, 8>, 4>, 3> by_verdict_{};  // Direction, ICRC, ECN.
  std::array<std::array<Volume, 4>, 256> by_opcode_{};
  ByDirection cnp_{};
  std::vector<MadCount> mads_;
  std::uint64_t other_mads_ = 0;
  std::uint64_t non_rdma_ = 0;
  std::uint64_t malformed_ = 0;
  std::array<std::uint64_t, 8> pause_frames_{};
  std::array<Period, kPeriods> periods_;
  Peak peak_;
};

}  // namespace rocesniff::analysis
