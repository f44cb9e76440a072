#include "rocesniff/analysis/transport/retry_timer.h"

namespace rocesniff::analysis {
namespace {

// By then the answer to a retransmission has come too, if the first one was to the original.
Nanos answers_due(const Retries& retries) {
  return retries.recovery_time + std::max(2 * std::max(retries.first_wait(), retries.last_wait), kShortReview);
}

}  // namespace

void RetryTimer::on_timeout(const wire::Packet& packet, std::uint32_t psn, Nanos waited, bool after_hole,
                            bool after_gap) {
  Recovery& recovery = *cold().recovery;
  Retries& retries = recovery.retries;
  std::uint32_t counted = 1;
  if (continues(retries, psn)) {
    if (wire::psn_before(psn, retries.psns.begin)) retries.psns.begin = psn;
    waited = elapsed(retries.last_time, now());
    retries.wait_shrank |= waited < retries.last_wait * 3 / 4;
    counted += std::exchange(retries.first_uncounted, false);
  } else {
    if (recovery.earlier) conclude(recovery.earlier);
    const int streak = retries && retries.psns.end == psn ? std::min(retries.streak + 1, 255) : 1;
    if (retries) {
      moved_on(retries);
      retries.streak = std::max<std::uint8_t>(retries.streak, streak);
      recovery.earlier = retries;
    }
    const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
    const bool read = info.operation == wire::Operation::kReadRequest;
    const std::uint32_t mtu = cold().mtu != 0 ? cold().mtu : 4096;
    retries = {.since = now() - waited,
               .first_time = now(),
               .frame = timeline().frame,
               .psns = {psn, flow_.next_psn},
               .unacked_psn = flow_.unacked_psn,
               .size = static_cast<std::uint16_t>(read ? std::min(packet.dma_length, mtu) : packet.payload_length),
               .before = what_went_before(read, psn, waited, after_hole),
               .streak = static_cast<std::uint8_t>(streak),
               .read = read,
               .needs_receive = needs_receive(packet),
               .mid_message = !info.starts_message(),
               .first_uncounted = after_gap};
    counted = after_gap ? 0 : 1;
  }
  cold().counts.timeouts += counted;
  port_.counts.timeouts += counted;
  ++retries.count;
  retries.answered_rounds += std::exchange(retries.answers, 0) > 0;
  retries.answers_to_last = 0;
  retries.last_wait = waited;
  retries.last_time = now();
  retries.recovery_time = kNever;
  retries.stopped = false;
  const Nanos cost = charge(retries.since, now());
  retries.cost += cost;
  flow_.recovering = flow_.needs_review = true;
  tell(Timeout::Stage::kRetried, retries, cost);
}

// A capture beyond a loss, or one with gaps, does not show the same first retransmission each time.
bool RetryTimer::continues(const Retries& retries, std::uint32_t psn) const {
  if (!retries || retries.psns.begin == psn) return static_cast<bool>(retries);
  const bool no_progress = view().sees_answers() && flow_.unacked_psn == retries.unacked_psn;
  return !retries.recovered() &&
         (wire::psn_before(psn, retries.psns.begin) || (no_progress && retries.psns.contains(psn)));
}

Retries::Before RetryTimer::what_went_before(bool read, std::uint32_t psn, Nanos waited, bool after_hole) const {
  using enum Retries::Before;
  if (after_hole) return kPacketsMissing;
  if (read && flow_.paired() && peer()->has_answered_reads()) {
    const bool cut_short =
        peer()->responder == ResponderState::kInRead && !wire::psn_before(peer()->next_response, psn);
    const Ptr<Holes>& holes = peer_cold().response_holes;
    if (cut_short || (holes && !wire::psn_before(holes->psns.span().end, psn))) return kPacketsMissing;
  }
  if (view().sees_answers() && wire::psn_before(psn, flow_.unacked_psn))
    return elapsed(flow_.request_time, peer()->response_time) > waited / 2 ? kAnsweredLate : kAnswered;

  // A sender does not fall silent in the middle of a message, or of a round of retransmissions.
  const Recovery& recovery = *cold().recovery;
  const bool skipped =
      !recovery.skipped.empty() && flow_.paired() && wire::psn_before(flow_.unacked_psn, recovery.skipped.end);
  const bool hole_ahead = cold().request_holes && wire::psn_before(psn, cold().request_holes->psns.span().end);
  const bool fell_silent = !flow_.awaits_answer && elapsed(flow_.request_time, now()) >= waited;
  return hole_ahead || skipped || recovery.cursor != kNoPsn || fell_silent ? kPacketsMissing : kUnanswered;
}

void RetryTimer::on_retransmission(const wire::Packet& packet) {
  Recovery& recovery = *cold().recovery;
  if (!recovery.retries || recovery.rewind_time != recovery.retries.last_time) return;
  ++recovery.retries.resent;
  recovery.retries.acks_asked +=
      packet.has(wire::Packet::kAckRequested) || wire::opcode_info(packet.opcode).ends_message();
}

void RetryTimer::on_answer(std::uint32_t psn) {
  Recovery& recovery = *cold().recovery;
  Retries& retries = recovery.retries;
  if (recovery.earlier) {
    if (wire::psn_before(psn, recovery.earlier.psns.end) && wire::psn_before(psn, retries.psns.begin))
      return count_answer(recovery.earlier, psn);
    conclude(recovery.earlier);
  }
  if (!retries || wire::psn_before(psn, retries.psns.begin)) return;
  if (!retries.recovered()) {
    retries.recovery_time = now();
    retries.cost += charge(retries.since, now());
    flow_.review_at = std::min(flow_.review_at, answers_due(retries));
    flow_.needs_review = true;
    tell(Timeout::Stage::kAnswered, retries);
  }
  // While the MTU is unknown, a READ's responses may run past the PSNs that it was taken to use.
  const bool same_reads = retries.read && flow_.next_psn == retries.psns.end;
  if (wire::psn_before(psn, retries.psns.end) || same_reads) return count_answer(retries, psn);
  moved_on(retries);
  conclude(retries);
}

void RetryTimer::count_answer(Retries& retries, std::uint32_t psn) const {
  const bool to_last = wire::psn_add(psn, 1) == retries.psns.end;
  if (retries.answers++ == 0) {
    retries.first_answer_time = now();
    retries.first_answer_partial = !to_last;
  }
  retries.answers_to_last += to_last;
  retries.last_answer_time = now();
}

void RetryTimer::review(bool finishing) {
  Recovery& recovery = *cold().recovery;
  Retries& retries = recovery.retries;
  if (!retries) return;
  const bool no_more_retries =
      elapsed(retries.last_time, now()) > 4 * elapsed(retries.since, retries.last_time) + kSecond;
  // With no answers in sight, a sender that goes on, and lets its next retry pass, must have had one.
  const Nanos went_on =
      wire::psn_before(retries.psns.end, flow_.next_psn) ? elapsed(retries.last_time, flow_.request_time) : 0;
  if ((finishing || no_more_retries) && !view().sees_answers() &&
      went_on > (retries.count == 1 ? 0 : 2 * retries.last_wait))
    moved_on(retries);
  if (!finishing && (retries.recovered() ? now() < answers_due(retries) : !no_more_retries)) {
    flow_.needs_review = true;
    return;
  }
  if (recovery.earlier) conclude(recovery.earlier);
  if (retries.recovered()) return conclude(retries);
  if (!std::exchange(retries.stopped, true)) tell(Timeout::Stage::kStopped, retries);
}

// It must have had an answer, whether or not the capture did.
void RetryTimer::moved_on(Retries& retries) const {
  if (!retries.recovered()) retries.recovery_time = retries.last_time;
  tell(Timeout::Stage::kMovedOn, retries);
}

void RetryTimer::conclude(Retries& retries) const {
  tell(Timeout::Stage::kOver, retries);
  retries = {};
}

void RetryTimer::tell(Timeout::Stage stage, const Retries& retries, Nanos cost) const {
  emit(&Listener::on_timeout, Timeout{stage, retries, cost});
}

Nanos RetryTimer::charge(Nanos since, Nanos until) {
  Recovery& recovery = *cold().recovery;
  const Nanos cost = elapsed(std::max(since, recovery.charged_until), until);
  recovery.charged_until = std::max(recovery.charged_until, until);
  cold().counts.stalled += cost;
  return cost;
}

}  // namespace rocesniff::analysis
