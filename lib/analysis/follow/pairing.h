#pragma once

#include "rocesniff/analysis/follow/context.h"

// Joins the two directions of a connection. Where the evidence fits several flows, none is paired.
namespace rocesniff::analysis {

struct Match {
  Slot slot = kNoSlot;
  PairedBy by = PairedBy::kNone;
};

// Linux's UDP source port for a connection that has no flow label (rdma_calc_flow_label in ib_verbs.h).
constexpr std::uint16_t udp_port_for(std::uint32_t one_qp, std::uint32_t other_qp) {
  std::uint64_t label = std::uint64_t{one_qp} * other_qp;
  label ^= label >> 20;
  label ^= label >> 40;
  label &= 0xfffff;
  return static_cast<std::uint16_t>(0xc000 | ((label & 0x3fff) ^ label >> 14));
}

void pair_flows(Context& context, Slot one, Slot other, PairedBy by);
// At a flow's first packet: pairs it if QP numbers alone can, or else lists it as a candidate.
void introduce(Context& context, Slot slot);
// By what the host says of its QPs, which overrules guesses.
void pair_by_host(Context& context, Slot slot);
// The unpaired flow that a response answers.
Match find_requester(const Context& context, Slot responder, const wire::Packet& response);
// For each response, or CNP, of a flow that is unpaired or does not seem to answer its peer.
void pair_by_response(Context& context, Slot responder, const wire::Packet& response);

}  // namespace rocesniff::analysis
