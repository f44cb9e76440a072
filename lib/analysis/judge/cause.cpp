#include "rocesniff/analysis/judge/cause.h"

#include <algorithm>

namespace rocesniff::analysis {
namespace {

constexpr std::string_view kLossAdvice =
    "{look} Compare discard and CRC counters along that stretch. On a lossless fabric, check that PFC is on for this "
    "traffic's priority at every hop. Captures from both ends show the very packets: rocesniff compare.";
constexpr std::string_view kRnrAdvice =
    "This is the application on {to}, not the network. Have it post more receives, or sooner, and check whether its "
    "process is starved of CPU. A shorter min_rnr_timer makes each miss cheaper. If the sender's RNR retries run out, "
    "it fails with completion status 13.";
constexpr std::string_view kCongestionAdvice =
    "Some marks under load are congestion control at work. If throughput matters, see what else sends to {to} or "
    "shares its links, whether ECMP spreads the load, and whether the switches' ECN thresholds are too low.";
constexpr std::string_view kIncastAdvice =
    "The bottleneck is the link to {to}. Stagger the senders, limit what each keeps in flight, or spread the load over "
    "more receivers or ports. Check that switch port for pauses and discards.";
constexpr std::string_view kMismatchAdvice =
    "One direction is probably outside the lossless class. Give both ends the same traffic class (NCCL_IB_TC, "
    "UCX_IB_TRAFFIC_CLASS, cma_roce_tos) and priority map (mlnx_qos), and check that no switch re-marks it.";
constexpr std::string_view kClassAdvice =
    "Set the job's traffic class to four times the lossless DSCP, plus 2 for ECN: NCCL_IB_TC, UCX_IB_TRAFFIC_CLASS or "
    "cma_roce_tos on {from}. If it leaves {from} right, a switch re-marks it.";
constexpr std::string_view kGapAdvice =
    "Nothing on the network. For a whole capture, keep only headers, give the sniffer more CPU, or mirror less "
    "traffic.";

constexpr auto make_causes() {
  using enum Severity;
  constexpr auto kInfoBelow = CauseInfo::Below::kInfo;
  return std::to_array<CauseInfo>({
      {Cause::kSequenceNak, Kind::kPacketLoss, kWarning, "time",
       "The network lost packets {flow} {count}{where}: the receiver sent a sequence NAK, last for PSN {psn}.",
       kLossAdvice, &Thresholds::loss_events},
      {Cause::kResponseLost, Kind::kPacketLoss, kWarning, "time",
       "The network lost READ responses {flow} {count}{where}: the requester asked again, last from PSN {psn}.",
       kLossAdvice, &Thresholds::loss_events},
      {Cause::kResendWithoutNak, Kind::kPacketLoss, kWarning, "time",
       "The network lost packets {flow} {count}{where}: the sender went back and resent, last from PSN {psn}. The "
       "capture does not show a NAK.",
       kLossAdvice, &Thresholds::loss_events},
      {Cause::kTailLost, Kind::kPacketLoss, kWarning, "time",
       "The network lost packets {flow} {count}{where}. No NAK repaired it, so the sender waited {duration} for its "
       "retry timer and resent from PSN {psn}.",
       kLossAdvice, &Thresholds::loss_events},
      {Cause::kAckLostBeforeCapture, Kind::kPacketLoss, kWarning, "time",
       "The network lost the ACK for data {flow} {count}{where}. The sender timed out after {duration} and resent from "
       "PSN {psn}, all of which the receiver already had.",
       "Check the way back, from {to} to {from}, for discards and CRC errors. ACKs may travel in a class of their own.",
       &Thresholds::loss_events},
      {Cause::kAckLostOrLate, Kind::kPacketLoss, kWarning, "time",
       "Data {flow} was acknowledged, yet the sender timed out {count} and resent it, last from PSN {psn} after "
       "{duration}. Either the ACK was lost after the capture point, or it was delayed beyond the retry timer and the "
       "resend was needless; this capture cannot tell which.",
       "Check the way back, from {to} to {from}, for discards and long pauses. A capture at {from} tells a lost ACK "
       "(packet_loss) from a late one (needless_resend).",
       &Thresholds::loss_events},
      {Cause::kPacketOrAckLost, Kind::kPacketLoss, kWarning, "time",
       "The sender timed out {count} on data {flow} and resent it, last from PSN {psn} after {duration}. Either a "
       "packet "
       "was lost on its way there or its ACK was lost on the way back; this capture cannot tell which.",
       kLossAdvice, &Thresholds::loss_events},
      {Cause::kRepliesNeverArrive, Kind::kPacketLoss, kError, "time",
       "Requests {flow} are answered, yet the sender has retried {count} from PSN {psn}: the replies are lost after "
       "the "
       "capture point, or the resends never get through.",
       "The connection fails with \"retry exceeded\" (status 12) if this goes on. Check the route, ACLs and neighbour "
       "entry from {to} back to {from}, then capture at the other end."},
      {Cause::kLateReplies, Kind::kNeedlessResend, kWarning, "time",
       "Data {flow} was resent {count} though it had arrived: the reply took longer than the retry timer, which ran "
       "out "
       "after {duration} (last at PSN {psn}).",
       "Raise the QP's timeout on {from} (NCCL_IB_TIMEOUT, UCX_RC_TIMEOUT), or find what delays the replies: PFC "
       "pauses, deep queues, or page faults on {to}.",
       &Thresholds::needless_resends, kInfoBelow},

      {Cause::kPeerSilent, Kind::kPeerSilent, kError, "timeout",
       "{to} stopped answering: requests {flow} are stuck at PSN {psn}, after {count} with no reply.",
       "The sender gives up with \"retry exceeded\" (status 12) when its retries run out. Check whether {to} and its "
       "process are alive, then its link, and the switches between for a port that is down or paused."},
      {Cause::kNeverAnswered, Kind::kNeverAnswered, kError, "timeout",
       "{to} has never answered: requests {flow} ({note}) are stuck at PSN {psn}, after {count} with no reply.",
       "Check that both ends chose the right GID index (same RoCE version, VLAN and subnet), that {to} answers a ping "
       "as large as the path MTU from {from}, that nothing filters UDP port 4791, and that its QP is ready to "
       "receive."},
      {Cause::kLargePacketsVanish, Kind::kMtuBlackhole, kError, "timeout",
       "Small packets get through {flow}, but those with {first} bytes of payload never do: PSN {psn} is stuck, after "
       "{count}.",
       "A link on the path probably has a smaller MTU than the QP. Try ping -M do -s {first} between the two hosts; "
       "then "
       "raise the MTU on every port of the path, or lower the QP's. If that ping passes, check that the peer is "
       "alive."},
      {Cause::kOnlyShortPacketsArrive, Kind::kMtuBlackhole, kError, "timeout",
       "Only the short last packets of messages arrive {flow}; those from PSN {psn} never do, after {count}. Either "
       "the "
       "path's MTU is too small for full-size packets (an MTU black hole), or the same packets are lost every time "
       "(packet loss before the capture point); this capture cannot tell which.",
       "Try ping -M do -s 4096 from {from} to {to}, and compare the MTU of every port on the path with the QP's. A "
       "capture at {from} shows the size of what is lost."},

      {Cause::kRnrNak, Kind::kReceiverNotReady, kWarning, "RNR NAK",
       "{to} had no receive posted for messages {flow}: {count}, each asking for a wait of {duration}.", kRnrAdvice,
       &Thresholds::rnr_naks, kInfoBelow},
      {Cause::kRnrStall, Kind::kReceiverNotReady, kWarning, "RNR NAK",
       "{to} had no receive posted for messages {flow}: {count}, each asking for a wait of {duration}.", kRnrAdvice},
      {Cause::kRemoteAccess, Kind::kRemoteError, kError, "NAK",
       "{to} refused the request with PSN {psn} {flow}: remote access error ({count}). That ends the connection.",
       "The sender gets completion status 10. The R_Key is wrong or stale, the range lies outside its memory region, "
       "or "
       "the region lacks the access right. rocesniff read -v shows that request's address, key and length."},
      {Cause::kInvalidRequest, Kind::kRemoteError, kError, "NAK",
       "{to} refused the request with PSN {psn} {flow}: {note} ({count}). That ends the connection.",
       "The sender gets completion status 9. Check for a SEND longer than the receive buffer, an operation that the "
       "QP's access flags do not allow, or more READs and atomics in flight than max_dest_rd_atomic."},
      {Cause::kMtusDiffer, Kind::kRemoteError, kError, "NAK",
       "{to} refused the first packet with {first} bytes of payload {flow}, PSN {psn}: invalid request ({count}). That "
       "ends the connection.",
       "The sender gets completion status 9. Check that both QPs have the same path MTU (active_mtu in ibv_devinfo), "
       "and that the receive buffer is long enough."},
      {Cause::kRemoteOperation, Kind::kRemoteError, kError, "NAK",
       "{to} could not carry out the request with PSN {psn} {flow}: remote operation error ({count}). That ends the "
       "connection.",
       "The sender gets completion status 11. The fault is on {to}: look there for a receive with a bad L_Key or "
       "address, and in its kernel log for errors of the card."},
      {Cause::kPsnReused, Kind::kPsnReused, kError, "time",
       "A new request {flow} took PSN {psn}, which belongs to the response to an earlier READ ({count}). The receiver "
       "takes it for a duplicate and does not carry it out.",
       "A READ uses one PSN for each packet of its response. Check that both QPs have the same path MTU; if they do, "
       "the "
       "RDMA stack on {from} counts wrongly."},

      {Cause::kNoListener, Kind::kConnectRejected, kError, "time",
       "{to} rejected a connection from {from} to {service} {count}: nobody listens there (reason 8, {note}).",
       "Check that the server is running on {to}, and that it listens on that port and on this address."},
      {Cause::kRejected, Kind::kConnectRejected, kError, "time",
       "{to} rejected a connection with {from} for {service} {count}: {note} (reason {first}){remark}.",
       "The network delivered both messages. The log of the application or kernel on {to} says why it refused."},
      {Cause::kRequestUnanswered, Kind::kConnectUnanswered, kError, "time",
       "{to} does not answer a request from {from} to connect to {service}, which was repeated {count}.",
       "Check that {to} is up and answers a ping, that both ends use the same RoCE version, VLAN and P_Key, that "
       "nothing filters UDP port 4791, and that its rdma_cm module is loaded."},
      {Cause::kReplyUnanswered, Kind::kConnectUnanswered, kError, "time",
       "{from} accepted a connection to {service}, but {to} never confirms it: the reply was repeated {count}.",
       "Check the route and the neighbour entry from {from} back to {to}, and that the client is still alive."},
      {Cause::kConnectLoop, Kind::kConnectLoop, kWarning, "time",
       "{from} keeps connecting to {service} on {to} and being dropped: {count} in a row, last {note}{remark}.",
       "The network delivers the handshake. Look in the logs of both ends for why the session is refused or fails: "
       "host allow lists, credentials, queue sizes, or a server that restarts."},

      {Cause::kCongestion, Kind::kCongestion, kInfo, "congestion signal",
       "Traffic {flow} meets congestion: {count} (CE marks or CNPs). No fall in its rate was measured.",
       kCongestionAdvice, &Thresholds::congestion_signals},
      {Cause::kSlowedByCongestion, Kind::kCongestion, kWarning, "congestion signal",
       "Congestion slows traffic {flow}: {count} (CE marks or CNPs){rates}.", kCongestionAdvice,
       &Thresholds::congestion_signals},
      {Cause::kIncast, Kind::kIncast, kInfo, "congestion signal",
       "{first} senders meet congestion on the way to {to} at once: {count} (CE marks or CNPs) on traffic {flow}.",
       kIncastAdvice, &Thresholds::congestion_signals},
      {Cause::kHarmfulIncast, Kind::kIncast, kWarning, "congestion signal",
       "{first} senders overload {to} at once: {count} (CE marks or CNPs) on traffic {flow}{rates}.", kIncastAdvice,
       &Thresholds::congestion_signals},
      {Cause::kMarksWithoutCnp, Kind::kCeWithoutCnp, kWarning, "CE mark",
       "Traffic {flow} met congestion and carries {count}, but {to} sends no CNP back, though its other packets are "
       "seen. The sender will not slow down.",
       "Turn on congestion notification for this priority on {to} (ecn/roce_np/enable under its interface in sysfs). "
       "Soft-RoCE never sends CNPs. If this capture is from a mirror, check that it includes the CNPs' priority.",
       &Thresholds::unanswered_marks},
      {Cause::kDropsWithoutMarks, Kind::kDropsWithoutMarks, kWarning, "CNP",
       "Packets {flow} are lost on the way and {to} has sent {count}, yet nothing arrives with a CE mark: the path "
       "drops "
       "instead of marking.",
       "Turn on ECN for this traffic's queue on every switch of the path, with thresholds below the point where it "
       "drops. Check that {from} sends ECN-capable packets, and that no hop clears those bits."},
      {Cause::kSenderSetsCe, Kind::kSenderSetsCe, kWarning, "packet",
       "Traffic {flow} leaves this host already marked CE ({count}): its traffic class, {first}, ends in binary 11. "
       "The "
       "receiver takes that for congestion and slows it down.",
       "Use traffic class {second} instead (NCCL_IB_TC, UCX_IB_TRAFFIC_CLASS, cma_roce_tos)."},

      {Cause::kDscpMismatch, Kind::kQosMismatch, kWarning, "flow",
       "Bulk data {flow} uses DSCP {first}, but bulk data coming back uses DSCP {second}.", kMismatchAdvice},
      {Cause::kPriorityMismatch, Kind::kQosMismatch, kWarning, "flow",
       "Bulk data {flow} uses VLAN priority {first}, but bulk data coming back uses priority {second}.",
       kMismatchAdvice},
      {Cause::kUnexpectedDscp, Kind::kWrongTrafficClass, kWarning, "flow",
       "Bulk data {flow} uses DSCP {first} where {second} is expected, so it travels outside the lossless class.",
       kClassAdvice},
      {Cause::kNotEcnCapable, Kind::kWrongTrafficClass, kWarning, "flow",
       "Bulk data {flow} is not ECN-capable, so a congested switch must pause or drop it instead of marking it.",
       kClassAdvice},
      {Cause::kSinglePath, Kind::kSinglePath, kInfo, "QP",
       "All {first} QPs from {from} to {to} use UDP source port {second}, so ECMP sends them down one path.",
       "If the fabric has several paths, give each QP its own flow label or UDP source port in the library that makes "
       "them, or have the switches hash on the destination QP."},

      {Cause::kCorruption, Kind::kIcrcErrors, kWarning, "packet",
       "{count} {flow} failed the ICRC check: corrupted on the path. The receiver drops such packets silently.",
       "If Ethernet CRC errors rise too, suspect a cable or transceiver. If not, the damage is done inside a switch or "
       "a "
       "card, or by something that rewrites addresses or ports. See which senders share the path.",
       &Thresholds::icrc_errors},
      {Cause::kHeadersRewritten, Kind::kHeadersRewritten, kInfo, "packet",
       "Nearly every ICRC fails on traffic {flow} ({count}), yet nothing is resent because of it: a mirror altered "
       "these "
       "copies, or the hosts do not check.",
       "Nothing on the network. To check ICRCs, capture on a host, or on a mirror that leaves the headers as they "
       "are."},
      {Cause::kAcknowledgedGap, Kind::kCaptureGap, kInfo, "packet",
       "The capture missed {count} {flow}. The transfer went on without resending them, so the network delivered them.",
       kGapAdvice},
      {Cause::kUnrepairedGap, Kind::kCaptureGap, kInfo, "packet",
       "The capture missed {count} {flow}. Nothing asked for them again, so nothing blames the network.", kGapAdvice},
      {Cause::kUnreliableGap, Kind::kCaptureGap, kInfo, "packet",
       "The capture lacks {count} {flow}. UC has no ACKs, so it cannot tell whether they were delivered; if not, their "
       "messages are lost.",
       "If the capture dropped nothing, check the receiver's completions, or capture at both ends: rocesniff compare."},
      {Cause::kReordering, Kind::kReordering, kInfo, "packet", "{count} {flow} arrived out of order; none was lost.",
       "Expected with adaptive routing or packet spraying. Otherwise look for a bond or ECMP group that does not keep "
       "a "
       "flow on one link."},
      {Cause::kReorderingDrewNak, Kind::kReordering, kInfo, "packet",
       "{count} {flow} arrived out of order. None was lost, but the receiver took it for loss and sent a NAK.",
       "Keep each flow on one path, or turn on out-of-order placement at both ends."},
  });
}

constexpr auto kCauses = make_causes();
static_assert(kCauses.size() == kCauseCount && std::all_of(kCauses.begin(), kCauses.end(),
                                                           [](const CauseInfo& info) {
                                                             return &kCauses[static_cast<std::size_t>(info.cause)] ==
                                                                    &info;
                                                           }),
              "kCauses is indexed by Cause");

}  // namespace

const CauseInfo& cause_info(Cause cause) { return kCauses[static_cast<std::size_t>(cause)]; }

}  // namespace rocesniff::analysis
