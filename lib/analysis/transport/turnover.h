#pragma once

#include "rocesniff/analysis/transport/pairing.h"

namespace rocesniff::analysis {

// Whether a packet that does not follow on belongs to a new connection with the flow's QP number. Without a CM
// handshake, only its PSN and its UDP port can show that. A gap in the capture must not look like it.
bool starts_new_connection(const FlowView& flow, const wire::Packet& packet, const Timeline& timeline,
                           const Pairing& pairing);

}  // namespace rocesniff::analysis
