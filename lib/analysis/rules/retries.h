#pragma once

#include "rocesniff/analysis/flows/flow_view.h"
#include "rocesniff/wire/cm.h"

// What a sender's retries, and the answers to them, say of its timer and of why it ran out.
namespace rocesniff::analysis {

// The retry timer that the CM gave the flow's sender; 0 if that was not seen.
inline Nanos configured_timer(const FlowView& flow) {
  const std::optional<CmSettings>& cm = flow.cold().cm;
  return cm && cm->ack_timeout != 0 ? wire::ib_timeout(cm->ack_timeout) : 0;
}

// A ConnectX first retries after a few milliseconds and then doubles the wait. The QP's timeout only caps it (NVIDIA's
// notes on adaptive retransmission, and a report by a user of perftest).
inline bool is_adaptive(const FlowView& flow, const Retries& retries) {
  constexpr Nanos kUsualTimer = wire::ib_timeout(14);
  const bool growing = !retries.wait_shrank && retries.last_wait > retries.first_wait() * 7 / 4;
  if (const Nanos timer = configured_timer(flow); timer != 0)
    return retries.first_wait() < timer / 2 && (growing || retries.count == 1);
  return retries.first_wait() < kUsualTimer * 3 / 4 && growing;
}

// Each retransmission that asks for an ACK draws one; with some stacks every duplicate does. Any more answer the
// originals.
inline bool originals_were_answered(const Retries& retries, const Flow& responder) {
  if (retries.answered_rounds > 0) return false;
  if (retries.answers_to_last < 2) {
    // An answer cannot be for the retransmission if it came far sooner than any answer has.
    return retries.answers == 1 && responder.latency.samples > 0 &&
           elapsed(retries.first_time, retries.first_answer_time) < responder.quickest_answer / 4;
  }
  const bool each_asked_for_twice = retries.answers == retries.acks_asked + retries.acks_asked / retries.count;
  return retries.answers > retries.resent || (each_asked_for_twice && retries.answers != retries.resent) ||
         elapsed(retries.first_answer_time, retries.last_answer_time) > retries.first_wait() / 2;
}

// A retransmission that repairs a loss is answered as quickly as any request.
inline bool answered_promptly(const Retries& retries, const Flow& responder) {
  return elapsed(retries.last_time, retries.first_answer_time) <=
         std::max(retries.first_wait() / 10, 4 * responder.latency.mean());
}

inline bool replies_were_late(const FlowView& flow, const Retries& retries) {
  if (retries.before == Retries::Before::kAnsweredLate) return true;
  // ACKs are seldom lost several times running.
  if (retries.before == Retries::Before::kAnswered) return retries.streak > 3;
  // Where retransmissions and their answers are lost too, counting them proves nothing.
  if (!flow.sees_answers() || retries.answers == 0 || flow.peer()->cold().counts.seq_naks > 0) return false;
  const Flow& responder = flow.peer()->flow();
  if (retries.before == Retries::Before::kPacketsMissing && retries.answers_to_last < 2) return false;
  // A receiver that keeps packets beyond a hole answers them all once a retransmission has filled it. Late replies
  // would have to come at that very moment by chance.
  const Nanos at_once = retries.first_wait() / 100;
  bool loss_is_likely = retries.before == Retries::Before::kPacketsMissing || responder.quickest_answer < at_once;
  flow.visit_flows(*flow.hosts().reverse,
                   [&](const FlowView& other) { loss_is_likely |= other.flow().quickest_answer < at_once; });
  if (retries.psns.size() > 1 && loss_is_likely && elapsed(retries.last_time, retries.first_answer_time) < at_once)
    return false;
  return originals_were_answered(retries, responder) || (!retries.read && !answered_promptly(retries, responder));
}

}  // namespace rocesniff::analysis
