#pragma once

#include <cstdint>

#include "rocesniff/analysis/flows/basics.h"

namespace rocesniff::analysis {

// Packets that are all alike and in order, of which their flow has not been told yet. All zeros is a closed run.
struct Run {
  bool is_open() const { return expected != 0; }
  void open(std::uint32_t next_psn) { expected = (next_psn & wire::kPsnMask) | kOpen; }
  void close() { expected = 0; }

  // `word` is a BTH's last four bytes: AckReq, and the PSN.
  bool continues_with(std::uint32_t word) const { return ((word & wire::kPsnMask) | kOpen) == expected; }
  void add(std::uint32_t word, Nanos time) {
    open(word + 1);
    ++packets;
    last_word = word;
    last_time = time;
    if (asks(word) && first_asking == 0) {
      first_asking = word;
      first_asking_time = time;
    }
  }
  static bool asks(std::uint32_t word) { return word >> 31 != 0; }

  static constexpr std::uint32_t kOpen = 1 << 24;

  std::uint32_t expected;
  std::uint32_t packets;
  std::uint32_t last_word;
  std::uint32_t first_asking;  // The word of the first that asks for an ACK, or 0.
  Nanos last_time;
  Nanos first_asking_time;
};

}  // namespace rocesniff::analysis
