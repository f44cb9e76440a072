#pragma once

#include "rocesniff/analysis/follow/context.h"

// Joins the two directions of a connection. Where the evidence fits several flows, none is paired.
namespace rocesniff::analysis {

struct Match {
  Slot slot = kNoSlot;
  PairedBy by = PairedBy::kNone;
};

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
