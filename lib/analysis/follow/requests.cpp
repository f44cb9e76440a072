#include "rocesniff/analysis/follow/requests.h"

#include "rocesniff/analysis/judge/gaps.h"
#include "rocesniff/analysis/judge/loss.h"
#include "rocesniff/analysis/judge/marking.h"
#include "rocesniff/analysis/judge/review.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause kPsnReused{
    .kind = Kind::kPsnReused,
    .severity = Severity::kError,
    .noun = "time",
    .summary =
        "A new request {flow} took PSN {psn}, which belongs to the response to an earlier READ ({count}). The "
        "receiver takes it for a duplicate and does not carry it out.",
    .advice =
        "A READ uses one PSN for each packet of its response. Check that both QPs have the same path MTU; if they "
        "do, the RDMA stack on {from} counts wrongly.",
};

constexpr std::uint32_t kSmallestMtu = 256;
constexpr std::uint32_t kLargestMtu = 4096;
// Far enough for any resend, and far short of where ahead and behind change places.
constexpr std::int32_t kPsnMemory = 1 << 20;

bool is_read(const wire::Packet& packet) {
  return wire::opcode_info(packet.opcode).operation == wire::Operation::kReadRequest;
}

// A READ takes a PSN for each packet of its response. While the MTU is unknown, this is the least that it may take.
std::uint32_t psns_taken(const Detail& detail, const wire::Packet& packet) {
  if (!is_read(packet) || !packet.has(wire::Packet::kHasReth)) return 1;
  const std::uint32_t psns = wire::packets_in_message(packet.dma_length, detail.mtu != 0 ? detail.mtu : kLargestMtu);
  return std::min(psns, wire::kPsnMask / 2);
}

void start_requests(Context& context, Slot slot, const wire::Packet& packet) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  if (!flow.has(Flow::kRequests)) {
    detail.transport = wire::opcode_info(packet.opcode).transport;
    detail.first_psn = packet.psn;
    if (!flow.paired()) context.unpaired.add_requester(slot);
    count_towards_spread(context, slot);
  } else {
    judge_finally(context, slot);
    detail.past_start = true;
    detail.reads.reset();
    detail.recovery.reset();
  }
  flow.set(Flow::kRequests);
  flow.clear(Flow::kProbing | Flow::kWatched);
  flow.next_psn = flow.unacked_psn = packet.psn;
  flow.message_bytes = Flow::kSizeUnknown;
  const Flow* peer = context.peer(slot);
  if (peer != nullptr && peer->has(Flow::kResponded) && peer->response_psn == packet.psn)
    flow.unacked_psn = wire::psn_add(packet.psn, 1);
}

// Decides how many PSNs the last READ took, now that the next request has come.
void settle_read(Context& context, Slot slot, const wire::Packet& packet) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  Reads& reads = *detail.reads;
  const bool length_known = reads.last_length != Flow::kSizeUnknown;
  const std::uint32_t most =
      length_known ? wire::packets_in_message(reads.last_length, detail.mtu != 0 ? detail.mtu : kSmallestMtu)
                   : kPsnWindow;
  const std::uint32_t furthest = wire::psn_add(reads.last_start, std::min(most, wire::kPsnMask / 2));
  if (length_known && detail.mtu != 0) {
    flow.next_psn = furthest;
  } else if (wire::psn_before(packet.psn, flow.next_psn)) {
    return;
  } else {
    // With a larger MTU, some of these PSNs belong to requests that have yet to come.
    const PsnRange doubtful{flow.next_psn, wire::psn_before(furthest, packet.psn) ? furthest : packet.psn};
    if (!doubtful.empty()) open_request_hole(context, slot, doubtful, false);
    flow.next_psn = doubtful.end;
  }
  reads.last_end = flow.next_psn;
  reads.open = false;
}

// A card can go through all 2^24 PSNs in a third of a second, so after a blind spell an old PSN may be a new packet.
bool lost_track(const Context& context, Slot slot, const wire::Packet& packet) {
  const Flow& flow = context.flow(slot);
  const std::int32_t ahead = wire::psn_diff(packet.psn, flow.next_psn);
  if (flow.request_time <= context.restart_time || ahead < -kPsnMemory) return true;
  if (!context.blind_since(flow.request_time)) return false;
  const bool may_have_wrapped =
      flow.packets > kPsnWindow && elapsed(flow.request_time, context.now) > 300 * kMillisecond;
  return ahead < -kPsnWindow || (ahead < 0 && may_have_wrapped && !flow.outstanding().contains(packet.psn));
}

bool is_copy(const Context& context, Slot slot, const wire::Packet& packet, std::uint32_t end) {
  const Flow& flow = context.flow(slot);
  const Detail& detail = context.detail(slot);
  const Recovery* recovery = detail.recovery.get();
  const PendingNak nak = nak_for(context, slot, packet.psn);
  const bool resending = recovery != nullptr && recovery->resending;
  if (nak.psn == packet.psn || (resending && packet.psn == recovery->cursor)) return false;
  if (detail.request_holes.find(packet.psn) != nullptr) return false;
  if (is_read(packet) && (!detail.reads || detail.reads->never_had(packet.psn))) return false;
  const auto silence = static_cast<double>(elapsed(flow.request_time, context.now));
  const bool at_once = silence < context.limits().timeout_silence;
  const bool off_course = resending || (recovery != nullptr && recovery->late_run > 0);
  const bool same_as_last = end == (off_course ? recovery->cursor : flow.next_psn);
  const bool has_copies = detail.counts.duplicates > 2;
  if (const std::optional<bool> old = has_old_ip_id(flow, flow.request_ip_id, packet)) {
    // Resends may overtake each other too.
    if (recovery != nullptr && elapsed(recovery->rewind_time, context.now) < kSecond && !has_copies) {
      return at_once && same_as_last && packet.ip_id == flow.request_ip_id;
    }
    // Merged captures of one packet lie as far apart as their clocks.
    return *old && (at_once || (silence < context.limits().nak_patience && detail.counts.timeouts == 0));
  }
  const Flow* peer = context.peer(slot);
  const bool same_read = detail.reads && detail.reads->last_start == packet.psn &&
                         (peer == nullptr || peer->response_time <= flow.request_time);
  if (is_read(packet) && !same_read && !(has_copies && off_course)) return false;
  return at_once && same_as_last && (!nak || has_copies);
}

// Takes the packet's PSNs out of the holes, and says whether they were in one.
bool fill_request_hole(Context& context, Slot slot, PsnRange psns) {
  Detail& detail = context.detail(slot);
  if (detail.past_start || !wire::psn_before(psns.begin, detail.first_psn)) return detail.request_holes.fill(psns);
  // From before the capture began, or the stream's very first packet was lost.
  if (wire::psn_before(psns.end, detail.first_psn)) {
    detail.request_holes.add_oldest(
        {{psns.end, detail.first_psn}, static_cast<std::uint32_t>(context.frame()), true, false});
  }
  detail.first_psn = psns.begin;
  Flow& flow = context.flow(slot);
  if (!flow.paired() || !context.flow(flow.peer).has(Flow::kResponded)) flow.unacked_psn = psns.begin;
  return true;
}

// A READ for the rest of an earlier one has a PSN that no request has had.
bool is_new_read(Detail& detail, const wire::Packet& packet) {
  Reads& reads = on_demand(detail.reads);
  if (!reads.never_had(packet.psn)) return false;
  if (reads.count == 0) reads.last_start = reads.last_end = packet.psn;
  reads.add(packet.psn);
  return true;
}

bool takes_psn_of_read(const Flow& flow, const Detail& detail, const wire::Packet& packet) {
  if (!detail.reads || detail.mtu == 0 || is_read(packet) || packet.icrc == wire::Icrc::kBad) return false;
  const Reads& reads = *detail.reads;
  return reads.last_end == flow.next_psn &&
         PsnRange{wire::psn_add(reads.last_start, 1), reads.last_end}.contains(packet.psn);
}

void follow_old_psn(Context& context, Slot slot, const wire::Packet& packet) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  const PsnRange psns{packet.psn, wire::psn_add(packet.psn, psns_taken(detail, packet))};
  const bool before_start = !detail.past_start && wire::psn_before(packet.psn, detail.first_psn);
  if (!before_start && is_copy(context, slot, packet, psns.end)) return count_duplicate(context, slot);
  if (takes_psn_of_read(flow, detail, packet)) {
    context.report(slot, {.cause = &kPsnReused, .frames = {context.frame()}, .facts = {.psn = packet.psn}});
    return count_stray_data(context, slot, packet);
  }
  const Hole* hole = detail.request_holes.find(packet.psn);
  std::optional<Hole> filled = hole != nullptr ? std::optional(*hole) : std::nullopt;
  if (before_start && nak_for(context, slot, packet.psn).psn == packet.psn) filled = Hole{psns};
  const bool late = fill_request_hole(context, slot, psns);
  const bool new_read = is_read(packet) && is_new_read(detail, packet);
  note_step_back(context, slot, packet, psns, late, filled);
  if (late || new_read) {
    count_stray_data(context, slot, packet);
  } else {
    count_resent(context, slot);
  }
  flow.request_time = context.now;
  if (!late || detail.recovery->late_run == 0) remember_ip_id(flow, flow.request_ip_id, packet);
  flow.clear(Flow::kInStep | Flow::kToldQuiet);
}

}  // namespace

void follow_request(Context& context, Slot slot, const wire::Packet& packet) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  if (detail.reads && detail.reads->open) settle_read(context, slot, packet);
  if (!flow.has(Flow::kRequests) || (packet.psn != flow.next_psn && lost_track(context, slot, packet))) {
    start_requests(context, slot, packet);
  }
  if (wire::psn_before(packet.psn, flow.next_psn)) return follow_old_psn(context, slot, packet);

  if (detail.recovery) note_caught_up(context, slot);
  if (packet.psn != flow.next_psn) {
    open_request_hole(context, slot, {flow.next_psn, packet.psn}, true);
    flow.message_bytes = Flow::kSizeUnknown;
  }
  accept_request(context, slot, flow, packet, wire::opcode_info(packet.opcode), psns_taken(detail, packet));
  if (is_read(packet)) {
    Reads& reads = on_demand(detail.reads);
    reads.add(packet.psn);
    reads.last_start = packet.psn;
    reads.last_length = packet.has(wire::Packet::kHasReth) ? packet.dma_length : Flow::kSizeUnknown;
    reads.open = reads.last_length > kSmallestMtu && (detail.mtu == 0 || reads.last_length == Flow::kSizeUnknown);
    reads.last_end = flow.next_psn;
  }
  flow.set(Flow::kInStep, !detail.reads || !detail.reads->open);
  keep_psns_close(context, slot);
}

void keep_psns_close(Context& context, Slot slot) {
  Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  if (!flow.has(Flow::kRequests)) return;
  const auto far_from_next = [&](std::uint32_t psn) {
    return std::abs(wire::psn_diff(psn, flow.next_psn)) > kPsnMemory;
  };
  if (far_from_next(detail.first_psn)) detail.past_start = true;
  if (far_from_next(flow.probe_psn)) flow.clear(Flow::kProbing);
  if (far_from_next(flow.unacked_psn)) flow.unacked_psn = wire::psn_add(flow.next_psn, -kPsnMemory);
  if (detail.reads && far_from_next(detail.reads->last_end)) detail.reads.reset();
  while (!detail.request_holes.empty() && far_from_next(detail.request_holes.oldest().psns.end)) {
    give_up_on_hole(context, slot, detail.request_holes);
  }
}

}  // namespace rocesniff::analysis
