#include "rocesniff/analysis/judge/naks.h"

#include "rocesniff/analysis/judge/gaps.h"
#include "rocesniff/analysis/judge/loss.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kRnrAdvice =
    "This is the application on {to}, not the network. Have it post more receives, or sooner, and check whether "
    "its process is starved of CPU. A shorter min_rnr_timer makes each miss cheaper. If the sender's RNR retries "
    "run out, it fails with completion status 13.";

constexpr Cause kRnrStall{
    .kind = Kind::kReceiverNotReady,
    .severity = Severity::kWarning,
    .noun = "RNR NAK",
    .summary = "{to} had no receive posted for messages {flow}: {count}, each asking for a wait of {duration}.",
    .advice = kRnrAdvice,
};

constexpr Cause kRemoteAccess{
    .kind = Kind::kRemoteError,
    .severity = Severity::kError,
    .noun = "NAK",
    .summary =
        "{to} refused the request with PSN {psn} {flow}: remote access error ({count}). That ends the connection.",
    .advice =
        "The sender gets completion status 10. The R_Key is wrong or stale, the range lies outside its memory "
        "region, or the region lacks the access right. rocesniff read -v shows that request's address, key and "
        "length.",
};

constexpr Cause kInvalidRequest{
    .kind = Kind::kRemoteError,
    .severity = Severity::kError,
    .noun = "NAK",
    .summary = "{to} refused the request with PSN {psn} {flow}: {note} ({count}). That ends the connection.",
    .advice =
        "The sender gets completion status 9. Check for a SEND longer than the receive buffer, an operation that the "
        "QP's access flags do not allow, or more READs and atomics in flight than max_dest_rd_atomic.",
};

constexpr Cause kMtusDiffer{
    .kind = Kind::kRemoteError,
    .severity = Severity::kError,
    .noun = "NAK",
    .summary =
        "{to} refused the first packet with {first} bytes of payload {flow}, PSN {psn}: invalid request ({count}). "
        "That ends the connection.",
    .advice =
        "The sender gets completion status 9. Check that both QPs have the same path MTU (active_mtu in "
        "ibv_devinfo), and that the receive buffer is long enough.",
};

constexpr Cause kRemoteOperation{
    .kind = Kind::kRemoteError,
    .severity = Severity::kError,
    .noun = "NAK",
    .summary =
        "{to} could not carry out the request with PSN {psn} {flow}: remote operation error ({count}). That ends the "
        "connection.",
    .advice =
        "The sender gets completion status 11. The fault is on {to}: look there for a receive with a bad L_Key or "
        "address, and in its kernel log for errors of the card.",
};

constexpr Cause kReorderingDrewNak{
    .kind = Kind::kReordering,
    .severity = Severity::kInfo,
    .noun = "packet",
    .summary = "{count} {flow} arrived out of order. None was lost, but the receiver took it for loss and sent a NAK.",
    .advice = "Keep each flow on one path, or turn on out-of-order placement at both ends.",
};

void await_resend(Context& context, Slot slot, const wire::Packet& packet, bool followed) {
  const PendingNak nak{context.now, packet.psn, packet.syndrome};
  if (followed) {
    on_demand(context.detail(context.flow(slot).peer).recovery).nak = nak;
  } else {
    auto& strays = context.detail(slot).way->stray_naks;
    strays = {nak, strays[0]};
  }
}

void note_sequence_nak(Context& context, Slot slot, const wire::Packet& packet, bool followed) {
  const Flow& flow = context.flow(slot);
  Detail& detail = context.detail(slot);
  ++detail.counts.seq_naks;
  ++context.totals.seq_naks;
  // After an RNR NAK the packets in flight are out of sequence, though nothing was lost.
  if (flow.has(Flow::kResponded) && flow.response_psn == packet.psn && !wire::is_ack(flow.syndrome) &&
      detail.after_rnr_nak)
    return;
  if (followed && may_have_missed_rnr_nak(context, flow.peer)) {
    context.detail(flow.peer).recovery->nak = {context.now, packet.psn, wire::kRnrNak};
    return;
  }
  detail.after_rnr_nak = false;
  await_resend(context, slot, packet, followed);
  Sign sign{
      .cause = &kSequenceNak, .frames = {context.frame()}, .where = Where::kUnknown, .facts = {.psn = packet.psn}};
  if (!followed) return context.report_answered(slot, sign);

  Detail& requester = context.detail(flow.peer);
  Recovery& recovery = *requester.recovery;
  if (requester.bad_icrcs && requester.bad_icrcs->last_psn == packet.psn && requester.bad_icrcs->corrupt) {
    return begin_stall(context, flow.peer, packet.psn, {});
  }
  if (recovery.late > 0 && recovery.late_psns.contains(packet.psn)) {
    --recovery.late;
    recovery.late_run = 0;
    ++requester.counts.reordered;
    begin_stall(context, flow.peer, packet.psn, {});
    return context.report(flow.peer, {.cause = &kReorderingDrewNak, .frames = {recovery.late_frame, context.frame()}});
  }
  sign.where = where_lost(context, flow.peer, packet.psn);
  if (const Hole* hole = requester.request_holes.find(packet.psn)) sign.frames[1] = frame_of(context, *hole);
  if (sign.where == Where::kBeforeCapture) requester.way->arrival_loss_time = context.now;
  context.report(flow.peer, sign);
  begin_stall(context, flow.peer, packet.psn, Kind::kPacketLoss);
}

void note_rnr_nak(Context& context, Slot slot, const wire::Packet& packet, bool followed) {
  Detail& detail = context.detail(slot);
  ++detail.counts.rnr_naks;
  ++context.totals.rnr_naks;
  detail.after_rnr_nak = true;
  await_resend(context, slot, packet, followed);
  const Slot waiting = followed ? context.flow(slot).peer : slot;
  if (followed) begin_stall(context, waiting, packet.psn, Kind::kReceiverNotReady);
  // The wait is charged now, since it is sure to come; what the sender adds to it is charged when it ends.
  const Nanos wait = wire::rnr_wait(packet.syndrome);
  const Nanos cost = charge_stall(context, waiting, context.now, context.now + wait);
  context.report_answered(slot,
                          {.cause = static_cast<double>(wait) >= context.limits().rnr_stall ? &kRnrStall : &kRnrNak,
                           .frames = {context.frame()},
                           .cost = cost,
                           .facts = {.psn = packet.psn, .duration = wait}});
}

void note_fatal_nak(Context& context, Slot slot, const wire::Packet& packet, bool followed) {
  Detail& detail = context.detail(slot);
  ++detail.counts.fatal_naks;
  ++context.totals.fatal_naks;
  // Requests that are in flight when a connection is taken down may well be refused.
  if (detail.state == ConnectionState::kClosed) return;
  detail.state = ConnectionState::kFailed;
  Sign sign{.cause = &kInvalidRequest,
            .frames = {context.frame()},
            .facts = {.psn = packet.psn, .note = wire::nak_name(packet.syndrome)}};
  if (packet.syndrome == wire::kNakRemoteAccess) sign.cause = &kRemoteAccess;
  if (packet.syndrome == wire::kNakRemoteOperation) sign.cause = &kRemoteOperation;
  if (followed && packet.syndrome == wire::kNakInvalidRequest) {
    const Slot requester = context.flow(slot).peer;
    for (const SizeStep& step : context.detail(requester).size_steps) {
      if (!step.reached || step.psn != packet.psn) continue;
      sign.cause = &kMtusDiffer;
      sign.facts.first = context.flow(requester).largest_payload;
    }
  }
  context.report_answered(slot, sign);
}

}  // namespace

constexpr Cause kSequenceNak{
    .kind = Kind::kPacketLoss,
    .severity = Severity::kWarning,
    .noun = "time",
    .summary = "The network lost packets {flow} {count}{where}: the receiver sent a sequence NAK, last for PSN {psn}.",
    .advice = kLossAdvice,
    .threshold = &Thresholds::loss_events,
};

constexpr Cause kRnrNak{
    .kind = Kind::kReceiverNotReady,
    .severity = Severity::kWarning,
    .noun = "RNR NAK",
    .summary = "{to} had no receive posted for messages {flow}: {count}, each asking for a wait of {duration}.",
    .advice = kRnrAdvice,
    .threshold = &Thresholds::rnr_naks,
    .below = Cause::Below::kInfo,
};

void note_nak(Context& context, Slot slot, const wire::Packet& packet, bool followed) {
  context.tag_flags |= Tag::kNotable;
  context.note_trouble(slot);
  if (followed) context.note_trouble(context.flow(slot).peer);
  if (wire::is_sequence_nak(packet.syndrome)) {
    note_sequence_nak(context, slot, packet, followed);
  } else if (wire::is_rnr_nak(packet.syndrome)) {
    note_rnr_nak(context, slot, packet, followed);
  } else if (wire::is_fatal_nak(packet.syndrome)) {
    note_fatal_nak(context, slot, packet, followed);
  }
}

}  // namespace rocesniff::analysis
