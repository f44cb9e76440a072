#pragma once

#include <cstdint>

#include "rocesniff/analysis/duplicates/duplicate_filter.h"
#include "rocesniff/analysis/flows/run.h"
#include "rocesniff/analysis/transport/flow_machine.h"

namespace rocesniff::analysis {

// The state machine of a flow's requests. Go-back-N, selective repeat and spraying are one model: which PSNs have been
// seen, which acknowledged, and which repeated.
class Requester : public FlowMachine {
 public:
  using FlowMachine::FlowMachine;

  // Any request.
  Arrival on_request(const wire::Frame& frame, const wire::Packet& packet, const Sighting& sighting);
  // One with the highest PSN so far.
  void advance(const wire::Frame& frame, const wire::Packet& packet);
  // The same if it skips none, and is no READ or takes `psns` of them.
  [[gnu::always_inline]] void on_next_request(const wire::Frame& frame, const wire::Packet& packet,
                                              wire::OpcodeInfo info, std::uint32_t psns = 1) {
    flow_.next_psn = wire::psn_add(packet.psn, psns);
    flow_.request_time = now();
    const bool asks = packet.has(wire::Packet::kAckRequested);
    const bool awaits =
        asks || info.operation > wire::Operation::kWrite || (info.ends_message() && !flow_.asks_for_acks);
    flow_.told_quiet = false;
    flow_.awaits_answer = awaits;
    if (awaits) {
      flow_.asks_for_acks |= asks;
      time_answer_to(packet.psn, now());
    }
    if (info.starts_message()) port_.requests.add(slot_, flow_.unacked_psn, frame, packet);
    if (info.operation != wire::Operation::kReadRequest && info.operation != wire::Operation::kResync)
      count_data(packet, info, flow_.message_bytes);
  }

  // What on_next_request() would have made of the run's PSNs and times.
  [[gnu::always_inline]] void on_run(Run& run, const SourceClock& clock) {
    flow_.next_psn = run.next_psn;
    flow_.request_time = clock.own_time(run.last_time);
    flow_.told_quiet = false;
    flow_.awaits_answer = run.after_last_asking == run.next_psn;
    if (run.first_asking == kNoPsn) return;
    flow_.asks_for_acks = true;
    time_answer_to(std::exchange(run.first_asking, kNoPsn), clock.own_time(run.first_asking_time));
  }

  // A response from its peer, which acknowledges every request up to its PSN.
  [[gnu::always_inline]] void on_acknowledged(std::uint32_t psn) {
    if (flow_.timing && !wire::psn_before(psn, flow_.timed_psn)) measure_latency(psn);
    if (!wire::psn_before(psn, flow_.unacked_psn)) flow_.unacked_psn = wire::psn_add(psn, 1);
    if (flow_.recovering) [[unlikely]]
      Requester(port_, slot_).on_answer_while_recovering(psn);
  }
  // A NAK acknowledges what came before its PSN.
  void on_any_nak(std::uint32_t psn);
  void on_sequence_nak(std::uint32_t psn);
  void on_rnr_nak(std::uint32_t psn, std::uint8_t syndrome);
  // Its connection has been taken down.
  void on_disconnect();

  // Whether such a response can be for this requester at all.
  bool within_reach(std::uint32_t psn) const;
  // Keeps its old PSNs comparable with its new ones. Needed every few thousand packets.
  void keep_psns_close();
  void review(bool finishing);

 private:
  // What a request with an old PSN is.
  enum class Step : std::uint8_t { kSameRound, kLate, kRewind, kRewindToLate };

  // It has 32 bits, and wraps after 68 s.
  static constexpr int kLatencyClockShift = 4;
  static std::uint32_t latency_clock(Nanos time) { return static_cast<std::uint32_t>(time >> kLatencyClockShift); }
  // One request at a time is timed. A capture may show an ACK before its request, and then there is nothing to time.
  void time_answer_to(std::uint32_t psn, Nanos time) {
    if (flow_.timing || wire::psn_before(psn, flow_.unacked_psn)) return;
    flow_.timing = true;
    flow_.timed_psn = psn;
    flow_.timed_since = latency_clock(time);
  }
  Nanos timed_for() const {
    return Nanos{static_cast<std::int32_t>(latency_clock(now()) - flow_.timed_since)} * (1 << kLatencyClockShift);
  }
  void measure_latency(std::uint32_t psn);

  RequesterState state() const;
  void enter(RequesterState state);
  RequesterState state_between_rounds() const;
  Recovery& recovery() const { return port_.flows.recoveries.ensure(cold().recovery); }

  void start(const wire::Packet& packet);
  bool lost_track(const wire::Packet& packet);
  std::uint32_t psns_taken(const wire::Packet& packet) const;
  void settle_read(const wire::Packet& packet);

  Arrival step_back(const wire::Packet& packet, const Sighting& sighting);
  void adopt_stray_nak(std::uint32_t psn);
  bool is_copy_of_missed(const wire::Packet& packet) const;
  Reason reason_to_repeat(const wire::Packet& packet, PsnRange psns, Nanos age) const;
  bool takes_psn_of_read(const wire::Packet& packet) const;
  bool fill(PsnRange psns);
  bool is_new_read(const wire::Packet& packet);
  Step classify(std::uint32_t psn, bool fills_hole) const;
  void note_late(PsnRange psns);
  void note_skip(std::uint32_t psn);
  void rewind(const wire::Packet& packet, std::uint32_t psn, Nanos silence, Where where, Repeat repeat);
  bool nak_explains_rewind() const;
  bool emit_implied_nak(const wire::Packet& packet, Repeat repeat);
  bool timer_ran_out(std::uint32_t psn, Nanos waited, bool new_ip_id) const;

  void on_answer_while_recovering(std::uint32_t psn);
  void begin_wait(const NakWait& wait);
  void end_wait(Recovered::How how, Nanos until);
  Where where_lost(std::uint32_t psn) const;
  Nanos reaction_time() const;
  Nanos silence_both_ways() const;
};

[[gnu::always_inline]] inline void Requester::measure_latency(std::uint32_t psn) {
  // How much later than the last request an ACK for several may come.
  constexpr Nanos kMostCoalescing = 50 * kMillisecond;
  flow_.timing = false;
  const Nanos timed = timed_for();
  // An ACK for a later PSN may be a coalesced one, or the capture may have missed the right one, even a wrap ago.
  if (psn != flow_.timed_psn && (timed < 0 || flow_.recovering || timeline().missed_frames_since(now() - timed) ||
                                 timed > elapsed(flow_.request_time, now()) + kMostCoalescing)) {
    return;
  }
  const Nanos latency = std::max<Nanos>(timed, 0);
  Flow& responder = *peer();
  responder.latency.add(latency);
  responder.latency_log += std::bit_width(static_cast<std::uint64_t>(latency));
  responder.quickest_answer = static_cast<std::uint32_t>(std::min<Nanos>(responder.quickest_answer, latency));
  port_.counts.ack_latency.add(latency);
}

}  // namespace rocesniff::analysis
