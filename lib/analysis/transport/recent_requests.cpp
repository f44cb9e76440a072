#include "rocesniff/analysis/transport/recent_requests.h"

namespace rocesniff::analysis {

std::optional<RequestFacts> RecentRequests::find(Slot slot, std::uint32_t psn) const {
  std::optional<RequestFacts> facts;
  PsnRange in_flight;
  for (std::uint32_t age = 1; age <= kSize; ++age) {
    const Entry& entry = ring_[(written_ - age) % kSize];
    if (entry.slot != slot) continue;
    const wire::OpcodeInfo& info = wire::opcode_info(entry.opcode);
    if (!facts && !wire::psn_before(psn, entry.psn)) {
      const std::uint32_t length = entry.has_address && !info.is_atomic() ? wire::load32(&entry.target[12]) : 0;
      // A later packet of a message fits only a WRITE that is long enough to have it.
      const bool within = entry.payload != 0 && std::uint64_t{PsnRange{entry.psn, psn}.size()} * entry.payload < length;
      if (entry.psn != psn && !within) return std::nullopt;
      facts = {entry.opcode,
               entry.payload,
               entry.has_address,
               wire::load64(entry.target.data()),
               wire::load32(&entry.target[8]),
               length};
      in_flight = {entry.unacked_psn, wire::psn_add(entry.psn, 1)};
    }
    if (in_flight.contains(entry.psn) && (info.operation == wire::Operation::kReadRequest || info.is_atomic()))
      ++facts->reads_in_flight;
  }
  return facts;
}

}  // namespace rocesniff::analysis
