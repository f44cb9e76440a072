#include "rocesniff/analysis/transport/flow_machine.h"

#include <bit>

namespace rocesniff::analysis {
namespace {

// Longer than any usual retry timer: NCCL's is 4.3 s, and a card may take four times as long.
constexpr Nanos kHoleWait = 20 * kSecond;
// Two packets of the largest MTU, so that one odd packet does not change a flow's class.
constexpr std::uint32_t kBytesToSettleClass = 8192;
// A sender seldom goes back so many times running, each time to just where it had got to, and for no cause in sight.
constexpr int kLeastUnaskedRepeats = 8;

bool is_repairing(const FlowColdState& requester, const Holes& holes) {
  const Ptr<Recovery>& recovery = requester.recovery;
  return recovery && (recovery->wait || recovery->rewind_time >= holes.oldest.time);
}

}  // namespace

void FlowMachine::review_soon() {
  flow_.review_at = std::min(flow_.review_at, now() + kShortReview);
  flow_.needs_review = true;
}

void FlowMachine::note_size(const wire::Packet& packet) {
  const std::uint16_t length = packet.payload_length;
  for (std::size_t step = 0; step < FlowColdState::kSizeSteps.size(); ++step) {
    if (length >= FlowColdState::kSizeSteps[step] && !cold().size_steps[step].reached)
      cold().size_steps[step] = {packet.psn, flow_.largest_payload, true};
  }
  flow_.largest_payload = std::max(flow_.largest_payload, length);

  // All but the last packet of a message hold exactly one MTU.
  if (wire::opcode_info(packet.opcode).ends_message()) return;
  flow_.mtu_examined = true;
  if (!std::has_single_bit(length) || length < 256 || length > 4096) return;
  cold().mtu = cold().own_mtu = length;
  if (flow_.paired()) peer_cold().mtu = length;
}

void FlowMachine::note_marking(const wire::Packet& packet, Marking marking) {
  FlowColdState& state = cold();
  if (std::exchange(state.next_marking, marking).bits != marking.bits) state.bulk_bytes = 0;
  state.bulk_bytes += packet.payload_length;
  if (!flow_.marking) state.traffic_class = packet.traffic_class;
  if (state.bulk_bytes < (flow_.marking ? kBytesToSettleClass : 1)) return;

  flow_.marking = marking;
  state.bulk_bytes = 0;
  state.class_frame = timeline().frame;
  state.traffic_class = packet.traffic_class;
  state.hosts->bulk_dscps |= std::uint64_t{1} << packet.dscp();
  review_soon();
}

void FlowMachine::count_stray_data(const wire::Packet& packet) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  std::uint32_t message_bytes = Flow::kSizeUnknown;
  if (info.operation != wire::Operation::kReadRequest && info.operation != wire::Operation::kResync)
    count_data(packet, info, message_bytes);
}

void FlowMachine::count_resent() {
  ++cold().counts.resent;
  ++port_.counts.resent;
}

// A mirror shows every packet equally often, and in turn. So once that number is known, counting is enough.
bool FlowMachine::is_copy(const Sighting& sighting, Reason reason) {
  Mirror& mirror = cold().hosts->mirror;
  const bool in_turn = sighting.step == 1;
  const bool copies_overdue = sighting.step > 1 && sighting.earlier < mirror.sightings && sighting.age >= mirror.lag;
  // A gap in the capture passes over packets too, but it draws no NAK.
  if (copies_overdue && reason == Reason::kSeen && cold().recovery && cold().recovery->wait)
    mirror = cold().hosts->reverse->mirror = {};
  if (sighting.earlier % mirror.sightings != 0) return true;
  if (sighting.earlier > mirror.sightings) return false;

  std::uint8_t& unasked = cold().unasked_repeats;
  unasked = in_turn ? unasked + (reason != Reason::kSeen) : 0;
  if (reason == Reason::kSeen) return false;
  const Nanos lag = mirror.lag + sighting.age;
  const Nanos watched = elapsed(cold().hosts->first_time, now());
  // A capture that begins in mid-stream first shows the copies of packets that it missed, among the new ones.
  const bool in_disorder = cold().response_holes || (cold().recovery && cold().recovery->late > 0);
  const bool mid_stream = in_disorder && sighting.earlier == 1 && (in_turn || sighting.step == 2) && watched <= 2 * lag;
  const bool other_way_too = in_turn && cold().hosts->reverse->mirror.sightings > sighting.earlier;
  if (watched <= lag || mid_stream || other_way_too ||
      unasked >= (reason == Reason::kNone ? 2 : kLeastUnaskedRepeats)) {
    mirror = {lag, static_cast<std::uint8_t>(sighting.earlier + 1)};
    unasked = 0;
    return true;
  }
  return reason == Reason::kNone && (in_turn || mirror.sightings == 1);
}

// Only packets that came once speak against a mirror, and a gap may have taken their copies.
FlowMachine::Repeat FlowMachine::repeat_of(const Sighting& sighting) const {
  if (sighting.kind != Sighting::Kind::kAlike) return Repeat::kNewIpId;
  if (cold().hosts->mirror.sightings > 1) return Repeat::kNoCopy;
  return sighting.step == 1 ? Repeat::kLikeCopy : Repeat::kMayBeCopy;
}

void FlowMachine::count_uncaptured(const CaptureGap& gap) {
  if (gap.packets == 0) return;
  cold().counts.uncaptured += gap.packets;
  cold().uncaptured_time = now();
  port_.counts.uncaptured += gap.packets;
  emit(&Listener::on_capture_gap, gap);
}

void FlowMachine::open_hole(Ptr<Holes>& holes, PsnRange psns, bool certain, Nanos since) {
  const bool announced = timeline().thinned || timeline().blind_batch_start > since;
  const std::uint32_t window_start = wire::psn_add(psns.end, -kPsnWindow);
  if (holes && wire::psn_before(holes->psns.span().begin, window_start))
    close_holes(holes, window_start, CaptureGap::Proof::kNeverResent);
  const bool is_oldest = holes && wire::psn_before(psns.begin, holes->psns.span().begin);

  // A sender cannot go back further than its window, so the rest was acknowledged.
  const std::uint32_t beyond_window = psns.size() - std::min<std::uint32_t>(psns.size(), kPsnWindow);
  psns.begin = wire::psn_add(psns.begin, beyond_window);
  const Holes::Edge edge{psns.begin, timeline().frame, since, now()};
  const bool first = !holes;
  Holes& all = port_.flows.holes.ensure(holes);
  if (first || is_oldest) all.oldest = edge;
  if (!is_oldest) all.newest = edge;
  if (!certain && !all.doubtful(psns.end)) all.doubtful_before = psns.end;
  if (announced && !all.announced(psns.end)) all.announced_before = psns.end;
  const std::uint32_t without_page = all.psns.add(psns, port_.flows.pages);
  if (all.psns.empty()) port_.flows.give_back(holes);
  flow_.needs_review = true;
  if (!certain) return;
  count_uncaptured({announced ? CaptureGap::Proof::kAnnounced : CaptureGap::Proof::kNeverResent, since, now(),
                    beyond_window + without_page, edge.frame});
}

bool FlowMachine::fill_hole(Ptr<Holes>& holes, PsnRange psns) {
  if (!port_.flows.is_missing(holes, psns.begin)) return false;
  holes->psns.remove(psns, port_.flows.pages);
  if (holes->psns.empty()) port_.flows.give_back(holes);
  return true;
}

void FlowMachine::close_holes(Ptr<Holes>& holes, std::uint32_t limit, CaptureGap::Proof proof) {
  if (!holes || !wire::psn_before(holes->psns.span().begin, limit)) return;
  const auto remove_before = [&](std::uint32_t psn) -> std::uint32_t {
    if (psn == kNoPsn) return 0;
    return holes->psns.remove({holes->psns.span().begin, wire::psn_before(psn, limit) ? psn : limit},
                              port_.flows.pages);
  };
  remove_before(holes->doubtful_before);
  const Holes::Edge first =
      wire::psn_before(holes->psns.span().begin, holes->newest.psn) ? holes->oldest : holes->newest;
  const Nanos until = holes->newest.time;
  count_uncaptured({CaptureGap::Proof::kAnnounced, first.time_before, until, remove_before(holes->announced_before)});
  count_uncaptured({proof, first.time_before, until, remove_before(limit), first.frame});
  if (holes->psns.empty()) return port_.flows.give_back(holes);
  // These marks must not fall so far behind that they seem ahead.
  if (!holes->doubtful(limit)) holes->doubtful_before = kNoPsn;
  if (!holes->announced(limit)) holes->announced_before = kNoPsn;
}

void FlowMachine::abandon_holes(Ptr<Holes>& holes) {
  if (!holes) return;
  // What a sender is still trying to repair is no fault of the capture.
  const bool requests = &holes == &cold().request_holes;
  if (requests ? is_repairing(cold(), *holes) : flow_.paired() && is_repairing(peer_cold(), *holes))
    return port_.flows.give_back(holes);
  close_holes(holes, holes->psns.span().end, CaptureGap::Proof::kNeverResent);
}

void FlowMachine::review_holes(bool finishing) {
  close_holes(cold().request_holes, flow_.unacked_psn, CaptureGap::Proof::kAcknowledged);
  // UC never retransmits, so only a late packet can fill a hole.
  const Nanos wait = cold().transport == wire::Transport::kUc ? kSecond : kHoleWait;
  for (Ptr<Holes>* holes : {&cold().request_holes, &cold().response_holes}) {
    const Nanos age = *holes ? elapsed((*holes)->newest.time, now()) : 0;
    // Where packets overtake each other, the last few were still on their way when the capture ended.
    if (finishing && cold().counts.reordered > 0 && age < kLongestDetour) port_.flows.give_back(*holes);
    if (finishing || age >= wait) abandon_holes(*holes);
    if (*holes) flow_.needs_review = true;
  }
}

}  // namespace rocesniff::analysis
