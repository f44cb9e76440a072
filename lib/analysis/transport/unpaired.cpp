#include "rocesniff/analysis/transport/unpaired.h"

#include <algorithm>
#include <bit>

namespace rocesniff::analysis {

UnpairedFlows::UnpairedFlows(FlowTable& flows)
    : flows_(flows), by_port_(std::min(std::bit_ceil(16 * flows.capacity()), kMostBuckets)) {
  std::fill_n(&by_port_[0], by_port_.size(), kNoSlot);
}

void UnpairedFlows::add(Slot slot) {
  const FlowColdState& cold = flows_.cold(slot);
  if (!cold.unpaired_by_port.listed)
    flows_.link(slot, by_port_[bucket(*cold.hosts, cold.udp_port)], &FlowColdState::unpaired_by_port);
}

void UnpairedFlows::add_requester(Slot slot) {
  FlowColdState& cold = flows_.cold(slot);
  if (cold.unpaired_in_hosts.listed) return;
  flows_.link(slot, cold.hosts->newest_unpaired, &FlowColdState::unpaired_in_hosts);
  ++cold.hosts->unpaired;
}

void UnpairedFlows::remove(Slot slot) {
  FlowColdState& cold = flows_.cold(slot);
  flows_.unlink(slot, by_port_[bucket(*cold.hosts, cold.udp_port)], &FlowColdState::unpaired_by_port);
  if (flows_.unlink(slot, cold.hosts->newest_unpaired, &FlowColdState::unpaired_in_hosts)) --cold.hosts->unpaired;
}

void UnpairedFlows::note_request(Slot slot, std::uint32_t psn) {
  // Noting starts well before it is needed, so that the first flows are known as rivals.
  const HostPair& hosts = *flows_.cold(slot).hosts;
  if (hosts.unpaired <= kMostVisited / 2) return;
  const std::uint64_t hash = mix(hosts, psn);
  const auto check = static_cast<std::uint32_t>(hash >> 14);
  Request& request = requests_[(hash >> 46) % kRequests];
  request = {check, request.check == check && request.slot != slot ? kNoSlot : slot};
}

Slot UnpairedFlows::sole_requester(const HostPair& hosts, std::uint32_t psn) const {
  const std::uint64_t hash = mix(hosts, psn);
  const Request& request = requests_[(hash >> 46) % kRequests];
  if (request.check != static_cast<std::uint32_t>(hash >> 14) || request.slot == kNoSlot) return kNoSlot;
  const FlowColdState& cold = flows_.cold(request.slot);
  const bool still_there =
      flows_.flow(request.slot).in_use() && cold.hosts->id == hosts.id && cold.unpaired_in_hosts.listed;
  return still_there ? request.slot : kNoSlot;
}

}  // namespace rocesniff::analysis
