// Requests that the responder refused, or that break the protocol.

#include "rocesniff/analysis/findings/rule.h"
#include "rocesniff/wire/aeth.h"

namespace rocesniff::analysis {
namespace {

constexpr Cause refusal(std::string_view advice) {
  return {Kind::kRemoteError, Severity::kError, "NAK",
          "{to} refused the request with PSN {psn} {flow} ({count}): {note} That ends the connection.", advice};
}

constexpr Cause kRemoteAccess = refusal(
    "The sender gets completion status 10. The R_Key is wrong or stale, the range lies outside its memory region, or "
    "the region lacks the access right.");
constexpr Cause kInvalidRequest = refusal(
    "The sender gets completion status 9. Check for a SEND longer than the receive buffer, an operation that the QP's "
    "access flags do not allow, or more READs and atomics in flight than max_dest_rd_atomic.");
constexpr Cause kTooManyReads = refusal(
    "The sender gets completion status 9. Its max_rd_atomic must not exceed max_dest_rd_atomic on {to}. If it does "
    "not, check that the QP's access flags on {to} allow this operation.");
constexpr Cause kUnalignedAtomic =
    refusal("The sender gets completion status 9. An atomic's address must be a multiple of 8.");
constexpr Cause kMtusDiffer = refusal(
    "The sender gets completion status 9. Check that both QPs have the same path MTU (active_mtu in ibv_devinfo), and "
    "that the receive buffer is long enough.");
constexpr Cause kRemoteOperation = refusal(
    "The sender gets completion status 11. The fault is on {to}: look there for a receive with a bad L_Key or address, "
    "and in its kernel log for errors of the card.");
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

void describe_request(Note& note, const RequestFacts& request) {
  const wire::OpcodeInfo& info = wire::opcode_info(request.opcode);
  switch (info.operation) {
    case wire::Operation::kSend:
      note.add(" It was a SEND of {}{} bytes", info.ends_message() ? "" : "more than ", request.payload);
      break;
    case wire::Operation::kWrite: note.add(" It was a WRITE of {} bytes", request.length); break;
    case wire::Operation::kReadRequest: note.add(" It was a READ of {} bytes", request.length); break;
    default: note.add(" It was {}", wire::opcode_name(request.opcode));
  }
  if (request.has_address) note.add(" at address {:#x} with R_Key {:#x}", request.address, request.rkey);
  note.add(".");
}

const Cause* why_invalid(Note& note, const FlowView& flow, const FatalNak& nak) {
  if (!nak.request) return &kInvalidRequest;
  const RequestFacts& request = *nak.request;
  const wire::OpcodeInfo& info = wire::opcode_info(request.opcode);
  if (info.is_atomic() && request.has_address) {
    note.add(" The address is {}aligned to 8 bytes.", request.address % 8 == 0 ? "" : "not ");
    if (request.address % 8 != 0) return &kUnalignedAtomic;
  }
  if (request.reads_in_flight > 1 && (info.is_atomic() || info.operation == wire::Operation::kReadRequest)) {
    note.add(" With it, {} READs and atomics were in flight.", request.reads_in_flight);
    return &kTooManyReads;
  }
  const std::uint16_t peer_mtu = flow.peer()->cold().own_mtu;
  if (peer_mtu != 0 && (request.payload > peer_mtu || (!info.ends_message() && request.payload != peer_mtu))) {
    note.add(" Its packet had {} bytes of payload, while the receiver's own have {}: their path MTUs differ.",
             request.payload, peer_mtu);
    return &kMtusDiffer;
  }
  for (const FlowColdState::SizeStep& step : flow.cold().size_steps) {
    if (!step.reached || step.psn != nak.psn) continue;
    note.add(" It was the first packet with {} bytes of payload.", request.payload);
    return &kMtusDiffer;
  }
  return &kInvalidRequest;
}

class RemoteErrorRule final : public Rule {
 public:
  using Rule::Rule;

  void on_fatal_nak(const FlowView& flow, const FatalNak& nak) override {
    Evidence evidence{.frames = {frame()}, .facts = {.psn = nak.psn}};
    Note& note = evidence.facts.note.add("{}.", wire::nak_name(nak.syndrome));
    if (nak.request) describe_request(note, *nak.request);
    switch (nak.syndrome) {
      case wire::kNakRemoteAccess: evidence.cause = &kRemoteAccess; break;
      case wire::kNakRemoteOperation: evidence.cause = &kRemoteOperation; break;
      default: evidence.cause = why_invalid(note, flow, nak);
    }
    report(flow, evidence);
  }

  void on_psn_reused(const FlowView& flow, std::uint32_t psn) override {
    report(flow, {.cause = &kPsnReused, .frames = {frame()}, .facts = {.psn = psn}});
  }
};

}  // namespace

ROCESNIFF_RULE(remote_error, RemoteErrorRule)

}  // namespace rocesniff::analysis
