#include "rocesniff/analysis/follow/responses.h"

#include "rocesniff/analysis/follow/pairing.h"
#include "rocesniff/analysis/judge/gaps.h"
#include "rocesniff/analysis/judge/naks.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {
namespace {

bool within_reach(const Flow& requester, std::uint32_t psn) {
  return requester.has(Flow::kRequests) && wire::psn_diff(psn, requester.next_psn) < kPsnWindow &&
         wire::psn_diff(psn, requester.unacked_psn) > -kPsnWindow;
}

bool asked_again_lately(const Context& context, Slot slot) {
  if (!context.flow(slot).paired()) return false;
  const Recovery* recovery = context.detail(context.flow(slot).peer).recovery.get();
  return recovery != nullptr && elapsed(recovery->rewind_time, context.now) < kSecond;
}

bool is_response_copy(const Context& context, Slot slot, const wire::Packet& packet, bool read) {
  const Flow& flow = context.flow(slot);
  if (!flow.has(Flow::kResponded) ||
      static_cast<double>(elapsed(flow.response_time, context.now)) >= context.limits().nak_patience) {
    return false;
  }
  const bool same_as_last = packet.psn == flow.response_psn && packet.syndrome == flow.syndrome;
  const bool at_once = static_cast<double>(elapsed(flow.response_time, context.now)) < context.limits().timeout_silence;
  const Flow* peer = context.peer(slot);
  const bool asked_since = peer != nullptr && peer->request_time > flow.response_time;
  if (const std::optional<bool> old = has_old_ip_id(flow, flow.response_ip_id, packet)) {
    return *old && (same_as_last ? at_once || !asked_since : !asked_again_lately(context, slot) && read);
  }
  // Each duplicate request may draw an ACK of its own, all alike.
  const bool may_answer_resend = !read && wire::is_ack(packet.syndrome) && asked_again_lately(context, slot) &&
                                 context.detail(slot).counts.duplicates == 0;
  return same_as_last && at_once && !asked_since && !may_answer_resend;
}

// Between two READs the PSNs may belong to other operations, so a jump is not always a gap.
void note_response_jump(Context& context, Slot slot, const wire::Packet& packet) {
  const Flow& flow = context.flow(slot);
  PsnRange missing{flow.next_response, packet.psn};
  bool certain = flow.has(Flow::kMidResponse) || !wire::opcode_info(packet.opcode).starts_message();
  const Reads* reads = flow.paired() ? context.detail(flow.peer).reads.get() : nullptr;
  if (reads != nullptr && !flow.has(Flow::kMidResponse) && reads->reach_back_to(missing.begin)) {
    const PsnRange unanswered{reads->first_in(missing), packet.psn};
    if (unanswered.empty() && !certain) return;
    if (!unanswered.empty()) missing = unanswered;
    certain = true;
  }
  open_response_hole(context, slot, missing, certain);
}

// The first response that is seen may be a middle one, or answer a later READ than the first.
void start_responses(Context& context, Slot slot, std::uint32_t psn) {
  Flow& flow = context.flow(slot);
  Holes& holes = context.detail(slot).response_holes;
  while (!holes.empty()) give_up_on_hole(context, slot, holes);
  flow.next_response = psn;
  if (!flow.has(Flow::kReadResponses)) {
    const Reads* reads = flow.paired() ? context.detail(flow.peer).reads.get() : nullptr;
    const PsnRange earlier{wire::psn_add(psn, -kPsnWindow / 4), psn};
    if (reads != nullptr) flow.next_response = reads->first_in(earlier);
    if (reads == nullptr) open_response_hole(context, slot, earlier, false);
  }
  flow.response_bytes = Flow::kSizeUnknown;
  flow.clear(Flow::kMidResponse);
  flow.set(Flow::kReadResponses);
}

// A hole among the responses may span the PSNs of other operations, which the end of a response now shows.
void trim_response_hole(Context& context, Slot slot, std::uint32_t psn) {
  Holes& holes = context.detail(slot).response_holes;
  const Hole* hole = holes.find(psn);
  const Reads* reads = context.flow(slot).paired() ? context.detail(context.flow(slot).peer).reads.get() : nullptr;
  if (hole == nullptr || reads == nullptr || !reads->reach_back_to(psn)) return;
  const PsnRange others{psn, reads->first_in({psn, hole->psns.end})};
  if (!others.empty()) holes.fill(others);
}

// False if it is a copy.
bool follow_read_response(Context& context, Slot slot, const wire::Packet& packet) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  const std::int32_t ahead = wire::psn_diff(packet.psn, flow.next_response);
  const Flow* peer = context.peer(slot);
  // Other operations may have used up any number of PSNs since the last READ.
  const bool newly_asked = ahead < 0 && peer != nullptr && peer->outstanding().contains(packet.psn) &&
                           wire::psn_before(peer->next_psn, wire::psn_add(flow.next_response, -1)) &&
                           !asked_again_lately(context, slot);
  if (!flow.has(Flow::kReadResponses) || std::abs(ahead) > 16 * kPsnWindow || newly_asked ||
      (ahead != 0 && flow.response_time <= context.restart_time)) {
    start_responses(context, slot, packet.psn);
  }
  if (!wire::psn_before(packet.psn, flow.next_response)) {
    if (packet.psn != flow.next_response) {
      note_response_jump(context, slot, packet);
      flow.response_bytes = Flow::kSizeUnknown;
    }
    accept_read_response(context, slot, flow, packet, wire::opcode_info(packet.opcode));
    return true;
  }
  const bool same_round = wire::psn_before(flow.response_psn, packet.psn);
  if (!same_round) {
    detail.responses_skipped = {};
    detail.repeating_responses = false;
  } else if (detail.responses_skipped.empty()) {
    detail.responses_skipped = {wire::psn_add(flow.response_psn, 1), packet.psn};
  }
  if (detail.response_holes.fill({packet.psn, wire::psn_add(packet.psn, 1)})) {
    count_stray_data(context, slot, packet);
    if (wire::opcode_info(packet.opcode).ends_message())
      trim_response_hole(context, slot, wire::psn_add(packet.psn, 1));
    if (flow.paired() && !asked_again_lately(context, slot)) note_late_response(context, slot);
    return true;
  }
  if (is_response_copy(context, slot, packet, true)) return false;
  context.note_trouble(slot);
  count_resent(context, slot);
  if (!flow.paired()) note_unasked_response(context, slot, packet);
  return true;
}

}  // namespace

void follow_response(Context& context, Slot slot, const wire::Packet& packet) {
  Flow& flow = context.flow(slot);
  if (!flow.paired() || !within_reach(context.flow(flow.peer), packet.psn)) pair_by_response(context, slot, packet);
  const bool read = wire::opcode_info(packet.opcode).operation == wire::Operation::kReadResponse;
  if (read ? !follow_read_response(context, slot, packet) : is_response_copy(context, slot, packet, false)) {
    return count_duplicate(context, slot);
  }

  Flow* requester = context.peer(slot);
  if (requester == nullptr) context.detail(slot).way->stray_answer_time = context.now;
  if (requester != nullptr && !within_reach(*requester, packet.psn)) requester = nullptr;
  const bool nak = packet.has(wire::Packet::kHasAeth) && !wire::is_ack(packet.syndrome);
  if (nak) {
    if (requester != nullptr) {
      // It acknowledges what came before its PSN, but is no measure of latency.
      requester->clear(Flow::kProbing);
      if (wire::psn_before(requester->unacked_psn, packet.psn))
        acknowledge(context, flow, *requester, wire::psn_add(packet.psn, -1));
    }
    note_nak(context, slot, packet, requester != nullptr);
  } else if (requester != nullptr) {
    acknowledge(context, flow, *requester, packet.psn);
  }
  remember_response(context, flow, packet);
}

}  // namespace rocesniff::analysis
