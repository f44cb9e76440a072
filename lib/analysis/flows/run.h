#pragma once

#include <algorithm>
#include <cstdint>

#include "rocesniff/analysis/flows/basics.h"

namespace rocesniff::analysis {

// Turns the source's times into the tracker's.
struct SourceClock {
  static Nanos within_limits(Nanos source_time) { return std::clamp(source_time, -kTimeLimit / 2, kTimeLimit); }
  Nanos own_time(Nanos source_time) const { return within_limits(source_time) + shift; }

  Nanos shift = 0;
  bool is_set = false;
};

// Packets that are all alike and in order, which their flow has not counted yet. Times are on the source's clock.
struct Run {
  bool is_open() const { return next_psn != kNoPsn; }
  std::uint32_t packets() const { return (next_psn - first_psn) & wire::kPsnMask; }

  // `word` is a BTH's last four bytes: AckReq, and the PSN.
  bool continues_with(std::uint32_t word) const { return (word & wire::kPsnMask) == next_psn; }
  void add(std::uint32_t word, Nanos time) {
    next_psn = (word + 1) & wire::kPsnMask;
    last_time = time;
    if (word >> 31 == 0) return;
    after_last_asking = next_psn;
    if (first_asking != kNoPsn) return;
    first_asking = word & wire::kPsnMask;
    first_asking_time = time;
  }

  std::uint32_t next_psn = kNoPsn;
  std::uint32_t first_psn = 0;
  Nanos last_time = 0;
  // Of the packets that ask for an ACK.
  std::uint32_t after_last_asking = kNoPsn;
  std::uint32_t first_asking = kNoPsn;
  Nanos first_asking_time = 0;
};

// The same for the plain ACKs of a healthy flow, on a port that keeps only evidence. Each is for a later PSN.
struct AckRun {
  bool is_open() const { return last_psn != kNoPsn; }
  bool continues_with(std::uint32_t word) const {
    return is_open() && ((word - last_psn - 1) & wire::kPsnMask) < kPsnWindow;
  }
  void add(std::uint32_t word, Nanos time) {
    last_psn = word & wire::kPsnMask;
    last_time = time;
    ++packets;
  }

  std::uint32_t last_psn = kNoPsn;
  std::uint32_t packets = 0;
  Nanos last_time = 0;
};

}  // namespace rocesniff::analysis
