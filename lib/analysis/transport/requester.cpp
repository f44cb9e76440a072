// A requester's states, and its new requests.

#include "rocesniff/analysis/transport/requester.h"

#include "rocesniff/analysis/transport/retry_timer.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {
namespace {

using enum RequesterState;

// The least and the greatest path MTU that the specification has.
constexpr std::uint32_t kSmallestMtu = 256;
constexpr std::uint32_t kLargestMtu = 4096;
// One QP at 400 Gb/s goes through all 2^24 PSNs in 0.37 s, at a path MTU of 1,024.
constexpr Nanos kQuickestWrap = 300 * kMillisecond;

}  // namespace

RequesterState Requester::state() const {
  const Nanos nak_time = cold().recovery ? cold().recovery->nak.time : kNever;
  const bool gap = flow_.has_requested() && timeline().missed_frames_since(std::max(flow_.request_time, nak_time));
  return gap ? kUnknown : flow_.requester;
}

void Requester::enter(RequesterState state) {
  flow_.requester = state;
  flow_.predictable = state == kInOrder && !(cold().reads && cold().reads->open);
}

RequesterState Requester::state_between_rounds() const {
  if (!cold().recovery) return kInOrder;
  const Recovery& known = recovery();
  if (known.nak && !wire::psn_before(known.nak.psn, flow_.unacked_psn))
    return wire::is_rnr_nak(known.nak.syndrome) ? kRnrWait : kAwaitingRetransmit;
  return known.retries && !known.retries.recovered() ? kRetrying : kInOrder;
}

Arrival Requester::on_request(const wire::Frame& frame, const wire::Packet& packet, const Sighting& sighting) {
  if (cold().reads && cold().reads->open) settle_read(packet);
  if (!flow_.has_requested() || (packet.psn != flow_.next_psn && lost_track(packet))) start(packet);
  if (wire::psn_before(packet.psn, flow_.next_psn)) return step_back(packet, sighting);
  advance(frame, packet);
  return Arrival::kNew;
}

void Requester::start(const wire::Packet& packet) {
  if (flow_.has_requested()) {
    review(true);
    abandon_holes(cold().request_holes);
    cold().past_start = true;
    port_.flows.reads.give_back(cold().reads);
    port_.flows.recoveries.give_back(cold().recovery);
  } else {
    cold().first_psn = packet.psn;
    if (cold().class_frame == 0) cold().class_frame = timeline().frame;
  }
  flow_.timing = flow_.recovering = false;
  flow_.next_psn = flow_.unacked_psn = packet.psn;
  flow_.message_bytes = Flow::kSizeUnknown;
  if (view().sees_answers() && peer()->response_psn == packet.psn) flow_.unacked_psn = wire::psn_add(packet.psn, 1);
  enter(kInOrder);
}

// Whether the PSNs must be learnt afresh.
bool Requester::lost_track(const wire::Packet& packet) {
  if (flow_.request_time <= timeline().restart_time) return true;
  if (flow_.outstanding().contains(packet.psn)) return false;
  // A DC initiator has been to other targets meanwhile.
  if (wire::opcode_info(packet.opcode).operation == wire::Operation::kResync) return true;
  const std::int32_t ahead = wire::psn_diff(packet.psn, flow_.next_psn);
  const Nanos silence = elapsed(flow_.request_time, now());
  const bool may_have_wrapped = state() == kUnknown && flow_.packets > kPsnWindow && silence > kQuickestWrap;
  if (ahead >= (may_have_wrapped ? 0 : -kPsnWindow)) return false;

  // It is so far ahead that it seems behind.
  const std::uint32_t skipped = PsnRange{flow_.next_psn, packet.psn}.size();
  const auto proof = state() == kUnknown ? CaptureGap::Proof::kAnnounced : CaptureGap::Proof::kNeverResent;
  if (ahead < -kPsnWindow && silence > kQuickestWrap / 2)
    count_uncaptured({proof, flow_.request_time, now(), skipped, timeline().frame});
  return true;
}

// A READ takes a PSN for each packet of its response. While the MTU is unknown, this is the least that it may take.
std::uint32_t Requester::psns_taken(const wire::Packet& packet) const {
  if (!is_read(packet) || !packet.has(wire::Packet::kHasReth)) return 1;
  const std::uint32_t psns = wire::packets_in_message(packet.dma_length, cold().mtu != 0 ? cold().mtu : kLargestMtu);
  return std::min(psns, wire::kPsnMask / 2);
}

// Decides how many PSNs the last READ took, now that the next request has come.
void Requester::settle_read(const wire::Packet& packet) {
  Reads& reads = *cold().reads;
  const bool length_known = reads.last_length != Flow::kSizeUnknown;
  const std::uint32_t mtu = cold().mtu != 0 ? cold().mtu : kSmallestMtu;
  const std::uint32_t most = length_known ? wire::packets_in_message(reads.last_length, mtu) : kPsnWindow;
  const std::uint32_t furthest = wire::psn_add(reads.last.begin, std::min(most, wire::kPsnMask / 2));
  if (length_known && cold().mtu != 0) {
    if (wire::psn_before(flow_.next_psn, furthest)) flow_.next_psn = furthest;
  } else if (wire::psn_before(packet.psn, flow_.next_psn)) {
    return;
  } else {
    // With a larger MTU, some of these PSNs belong to requests that have yet to come.
    const PsnRange doubtful{flow_.next_psn, wire::psn_before(furthest, packet.psn) ? furthest : packet.psn};
    if (!doubtful.empty()) open_hole(cold().request_holes, doubtful, false, flow_.request_time);
    flow_.recovering |= !doubtful.empty();
    flow_.next_psn = doubtful.end;
  }
  reads.last.end = flow_.next_psn;
  reads.open = false;
}

void Requester::advance(const wire::Frame& frame, const wire::Packet& packet) {
  if (cold().recovery) {
    if (recovery().cursor != kNoPsn) note_skip(flow_.next_psn);
    recovery().cursor = kNoPsn;
    recovery().late_in_a_row = 0;
  }
  if (packet.psn != flow_.next_psn) {
    open_hole(cold().request_holes, {flow_.next_psn, packet.psn}, true, flow_.request_time);
    flow_.recovering = true;
    flow_.message_bytes = Flow::kSizeUnknown;
  }
  on_next_request(frame, packet, wire::opcode_info(packet.opcode), psns_taken(packet));
  if (is_read(packet)) {
    Reads& reads = port_.flows.reads.ensure(cold().reads);
    reads.add(packet.psn);
    reads.last = {packet.psn, flow_.next_psn};
    reads.last_length = packet.has(wire::Packet::kHasReth) ? packet.dma_length : Flow::kSizeUnknown;
    reads.open = reads.last_length > kSmallestMtu && (cold().mtu == 0 || reads.last_length == Flow::kSizeUnknown);
  }
  keep_psns_close();
  enter(state_between_rounds());
}

void Requester::keep_psns_close() {
  if (!flow_.has_requested()) return;
  const auto is_far = [this](std::uint32_t psn) { return std::abs(wire::psn_diff(psn, flow_.next_psn)) > kPsnMemory; };
  if (is_far(cold().first_psn)) cold().past_start = true;
  if (is_far(flow_.timed_psn)) flow_.timing = false;
  if (is_far(flow_.unacked_psn)) flow_.unacked_psn = wire::psn_add(flow_.next_psn, -kPsnMemory);
  if (cold().reads && is_far(cold().reads->last.end)) port_.flows.reads.give_back(cold().reads);
  if (cold().request_holes && is_far(cold().request_holes->psns.span().end)) abandon_holes(cold().request_holes);
}

void Requester::review(bool finishing) {
  // An answer to a request that never showed is the only trace of a gap at a flow's end.
  if (flow_.has_requested() && wire::psn_before(flow_.next_psn, flow_.unacked_psn) && view().sees_answers())
    emit(&Listener::on_capture_gap, CaptureGap{.from = flow_.request_time, .to = peer()->response_time});
  if (!cold().recovery) return;
  Recovery& known = recovery();
  if (known.late > 0) {
    cold().counts.reordered += known.late;
    emit(&Listener::on_reordered, Reordered{known.late, known.late_frame, known.first_late_time, known.late_time});
    known.late = known.late_in_a_row = 0;
  }
  RetryTimer(port_, slot_).review(finishing);

  const Nanos last_heard = std::max(flow_.request_time, flow_.paired() ? peer()->response_time : kNever);
  const bool gave_up = elapsed(last_heard, now()) > 4 * known.wait.asked + kLongReview;
  if (known.wait.reason == NakWait::Reason::kRnrNak && (finishing || gave_up))
    end_wait(Recovered::How::kGaveUp, last_heard);
  if (flow_.requester == kRetrying || flow_.requester == kFillingHoles) enter(state_between_rounds());

  const Nanos last_trouble = std::max({known.rewind_time, known.nak.time, known.late_time});
  if (flow_.requester == kInOrder && !known.wait && !known.retries && elapsed(last_trouble, now()) > kLongReview) {
    port_.flows.recoveries.give_back(cold().recovery);
  } else if (!gave_up) {
    flow_.needs_review = true;
  }
}

}  // namespace rocesniff::analysis
