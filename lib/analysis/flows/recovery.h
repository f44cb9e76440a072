#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/flows/basics.h"
#include "rocesniff/analysis/flows/psn_bitmap.h"

// What a flow needs only now and then. Each comes from a pool.
namespace rocesniff::analysis {

// PSNs that a stream has passed without showing them.
struct Holes {
  // The packet that revealed a hole, and the one before it.
  struct Edge {
    std::uint32_t psn = 0;  // The hole's first.
    std::uint64_t frame = 0;
    Nanos time_before = 0;
    Nanos time = 0;
  };

  PsnBitmap psns;
  Edge oldest;
  Edge newest;
  std::uint32_t doubtful_before = kNoPsn;   // Earlier ones may belong to no packet of this stream.
  std::uint32_t announced_before = kNoPsn;  // For earlier ones, the capture said that it was missing frames.

  std::uint64_t frame_of(std::uint32_t psn) const {
    return (wire::psn_before(psn, newest.psn) ? oldest : newest).frame;
  }
  bool doubtful(std::uint32_t psn) const { return doubtful_before != kNoPsn && wire::psn_before(psn, doubtful_before); }
  bool announced(std::uint32_t psn) const {
    return announced_before != kNoPsn && wire::psn_before(psn, announced_before);
  }
};

// The PSNs of a requester's latest READs.
struct Reads {
  std::array<std::uint32_t, 32> starts{};  // Twice what a ConnectX lets one QP have in flight.
  std::uint64_t count = 0;
  std::uint32_t forgotten = 0;  // The highest start that has made way.
  PsnRange last;                // The one with the highest PSN.
  std::uint32_t last_length = 0;
  bool open = false;  // How many PSNs the last one took is not known yet.

  std::span<const std::uint32_t> known() const { return {starts.data(), std::min<std::size_t>(count, starts.size())}; }
  void add(std::uint32_t psn) {
    const std::uint32_t dropped = std::exchange(starts[count++ % starts.size()], psn);
    if (count > starts.size() && (count == starts.size() + 1 || wire::psn_before(forgotten, dropped)))
      forgotten = dropped;
  }
  // Where the first READ in the range starts; its end if there is none.
  std::uint32_t first_in(PsnRange range) const {
    for (const std::uint32_t start : known()) {
      if (range.contains(start)) range.end = start;
    }
    return range.end;
  }
  // No READ from `psn` on has been forgotten.
  bool reach_back_to(std::uint32_t psn) const { return count <= starts.size() || wire::psn_before(forgotten, psn); }
  bool never_had(std::uint32_t psn) const {
    return reach_back_to(psn) && std::find(known().begin(), known().end(), psn) == known().end();
  }
};

// A NAK that the requester has yet to act on.
struct PendingNak {
  Nanos time = kNever;
  std::uint32_t psn = kNoPsn;
  std::uint8_t syndrome = 0;

  explicit operator bool() const { return psn != kNoPsn; }
};

// Timeouts at one PSN, and the answers since.
struct Retries {
  // What the capture showed when the timer first ran out.
  enum class Before : std::uint8_t { kUnanswered, kPacketsMissing, kAnswered, kAnsweredLate };

  Nanos since = 0;  // The wait began.
  Nanos first_time = 0;
  Nanos last_time = 0;
  Nanos last_wait = 0;
  Nanos first_answer_time = kNever;  // Since the last retry.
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
  std::uint8_t streak = 1;  // Messages in a row that timed out.
  bool read = false;
  bool needs_receive = false;  // So an RNR NAK could have made it wait.
  bool mid_message = false;
  bool first_answer_partial = false;
  bool wait_shrank = false;
  bool first_uncounted = false;  // A gap in the capture may hide a NAK that explains the first.
  bool stopped = false;          // The sender has stopped trying, with no answer.

  explicit operator bool() const { return count != 0; }
  bool recovered() const { return recovery_time != kNever; }
  Nanos first_wait() const { return elapsed(since, first_time); }
};

// The time from a NAK until its PSN is acknowledged.
struct NakWait {
  enum class Reason : std::uint8_t { kSequenceNak, kRnrNak, kOther };

  Nanos since = 0;
  Nanos asked = 0;  // By an RNR NAK.
  std::uint32_t psn = kNoPsn;
  std::uint32_t rnr_naks = 0;  // In a row, for this PSN.
  Reason reason = Reason::kOther;

  explicit operator bool() const { return psn != kNoPsn; }
};

// A requester's way back from NAKs, timeouts and disorder.
struct Recovery {
  PendingNak nak;
  NakWait wait;
  Nanos charged_until = kNever;  // Time is charged to a flow only once.

  Nanos rewind_time = kNever;
  std::uint32_t rewind_psn = kNoPsn;
  std::uint32_t cursor = kNoPsn;  // Past its last request, while that is short of next_psn.
  PsnRange skipped;               // The first PSNs that this round of retransmissions did not show.

  // Packets that filled holes with no NAK, since the last review. The last few may yet prove to be retransmissions.
  std::uint32_t late = 0;
  std::uint32_t late_in_a_row = 0;
  PsnRange late_psns;
  std::uint64_t late_frame = 0;
  Nanos first_late_time = kNever;
  Nanos late_time = kNever;
  Nanos silence_before_late = 0;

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

// Some frames of one kind, since the last review.
struct Occurrences {
  std::uint64_t count = 0;
  std::uint64_t first_frame = 0;
  std::uint64_t last_frame = 0;
  Nanos first_time = 0;
  Nanos last_time = 0;

  void add(const Timeline& timeline) {
    if (count++ == 0) *this = {1, timeline.frame, 0, timeline.now};
    last_frame = timeline.frame;
    last_time = timeline.now;
  }
};

struct Congestion {
  // Since the last review.
  struct Window {
    Occurrences signals;  // Marks and CNPs.
    std::uint64_t marks = 0;
    std::uint64_t packets = 0;
    std::uint64_t gaps = 0;  // Of the capture, between those packets.
    Throughput all;
    Throughput to_last_signal;
    Throughput sparse;      // The latest run of messages that each followed a long wait; not part of `all`.
    bool own_cnps = false;  // They are the flow's own packets, sent while it had no peer to charge them to.

    std::uint64_t cnps() const { return signals.count - marks; }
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

struct BadIcrcs {
  Occurrences packets;
  std::uint64_t packets_before = 0;
  std::uint64_t resent_before = 0;
  std::uint32_t damaged_psn = kNoPsn;  // The last one, if the flow's other packets are good.
};

}  // namespace rocesniff::analysis
