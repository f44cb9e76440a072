#pragma once

#include <cstdint>
#include <optional>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/table/basics.h"
#include "rocesniff/analysis/table/holes.h"

// What a flow needs only once it is in trouble.
namespace rocesniff::analysis {

// A NAK that the requester has yet to act on.
struct PendingNak {
  Nanos time = kNever;
  std::uint32_t psn = kNoPsn;
  std::uint8_t syndrome = 0;

  explicit operator bool() const { return psn != kNoPsn; }
};

// Timeouts at one PSN, and the answers since, which tell what had gone wrong.
struct Retries {
  // What the capture showed when the timer first ran out.
  enum class Before : std::uint8_t { kUnanswered, kPacketsMissing, kAnswered, kAnsweredLate };

  Nanos since = 0;  // The silence began.
  Nanos first_time = 0;
  Nanos last_time = 0;
  Nanos first_answer_time = kNever;
  Nanos last_answer_time = kNever;
  Nanos recovery_time = kNever;
  Nanos cost = 0;
  std::uint64_t frame = 0;
  PsnRange psns;  // From the first that is resent, past the highest that had been sent.
  std::uint32_t unacked_psn = 0;
  std::uint32_t count = 0;
  std::uint32_t resent = 0;
  std::uint32_t acks_asked = 0;
  std::uint32_t answered_rounds = 0;  // Retries that were answered, and yet not the last.
  std::uint32_t answers = 0;          // Since the last retry.
  std::uint32_t answers_to_last = 0;  // Those that name the highest PSN.
  std::uint16_t size = 0;             // Of the packet that is stuck.
  Before before = Before::kUnanswered;
  bool read = false;
  bool mid_message = false;
  bool first_answer_partial = false;
  std::uint8_t streak = 1;       // Messages in a row that timed out, as far as is known.
  std::optional<Kind> declared;  // The finding that has called the connection dead.

  explicit operator bool() const { return count != 0; }
  bool recovered() const { return recovery_time != kNever; }
};

// A requester's way back from NAKs, timeouts and disorder.
struct Recovery {
  PendingNak nak;
  Nanos rewind_time = kNever;
  std::uint32_t rewind_psn = kNoPsn;
  std::uint32_t cursor = 0;  // Past its last request, while that is not next_psn.
  bool resending = false;
  PsnRange skipped;  // The first PSNs that this round of resends did not show.

  // Packets that filled holes with no NAK: reordering, unless repeats follow at once.
  std::uint32_t late = 0;
  std::uint32_t late_run = 0;  // The last of them, if nothing has come since.
  PsnRange late_psns;
  std::uint64_t late_frame = 0;
  Nanos late_time = 0;
  Nanos silence_before_late = 0;

  // The wait for a NAKed PSN to be acknowledged.
  std::uint32_t stall_psn = kNoPsn;
  std::optional<Kind> stall_kind;
  Nanos stall_time = 0;
  Nanos charged_until = kNever;  // Time is charged to a flow only once.

  Retries retries;
  Retries earlier;  // Recovered, but its second ACK may still come.
};

// Bytes, and the time that they took, idle spells aside.
struct Throughput {
  std::uint64_t bytes = 0;
  std::uint64_t packets = 0;
  Nanos time = 0;

  void add(const Throughput& more) { *this = {bytes + more.bytes, packets + more.packets, time + more.time}; }
  double rate() const { return time == 0 ? 0 : static_cast<double>(bytes) / to_seconds(time); }
};

struct Congestion {
  // Since the last review.
  struct Window {
    std::uint64_t marks = 0;
    std::uint64_t cnps = 0;
    std::uint64_t packets = 0;
    std::uint64_t first_frame = 0;
    std::uint64_t last_frame = 0;
    Nanos first_time = 0;
    Nanos last_time = 0;
    Throughput all;
    Throughput to_last_signal;
    Throughput sparse;      // The latest run of messages that each followed a long wait; not part of `all`.
    bool own_cnps = false;  // They are the flow's own packets, sent while it had no peer to charge them to.
  };

  Window window;
  Nanos signal_time = kNever;
  Nanos unanswered_mark = kNever;
  Nanos usual_gap = 0;  // Between its packets, before.
  double rate_before = 0;
  double surely_before = 0;  // Less a margin for the size of the sample.
  double lowest_rate = 0;
  Latency ce_to_cnp;
};

// Since the last review.
struct BadIcrcs {
  std::uint64_t count = 0;
  std::uint64_t first_frame = 0;
  std::uint64_t last_frame = 0;
  std::uint64_t packets_before = 0;
  std::uint64_t resent_before = 0;
  Nanos first_time = 0;
  Nanos last_time = 0;
  std::uint32_t last_psn = kNoPsn;
  bool corrupt = false;  // Other packets of the flow were good, so the last one was truly damaged.
};

}  // namespace rocesniff::analysis
