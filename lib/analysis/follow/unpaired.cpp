#include "rocesniff/analysis/follow/unpaired.h"

namespace rocesniff::analysis {

void Unpaired::link(Slot slot, Slot& head, Links Detail::*links) {
  flows_.detail(slot).*links = {.next = head, .listed = true};
  if (head != kNoSlot) (flows_.detail(head).*links).previous = slot;
  head = slot;
}

bool Unpaired::unlink(Slot slot, Slot& head, Links Detail::*links) {
  const Links own = std::exchange(flows_.detail(slot).*links, {});
  if (!own.listed) return false;
  (own.previous == kNoSlot ? head : (flows_.detail(own.previous).*links).next) = own.next;
  if (own.next != kNoSlot) (flows_.detail(own.next).*links).previous = own.previous;
  return true;
}

void Unpaired::add(Slot slot) {
  const Detail& detail = flows_.detail(slot);
  if (!detail.by_port.listed) link(slot, by_port_[bucket(detail.way, detail.udp_port)], &Detail::by_port);
}

void Unpaired::add_requester(Slot slot) {
  const Detail& detail = flows_.detail(slot);
  if (detail.by_path.listed) return;
  link(slot, detail.way->first_unpaired, &Detail::by_path);
  ++detail.way->unpaired;
}

void Unpaired::remove(Slot slot) {
  const Detail& detail = flows_.detail(slot);
  unlink(slot, by_port_[bucket(detail.way, detail.udp_port)], &Detail::by_port);
  if (unlink(slot, detail.way->first_unpaired, &Detail::by_path)) --detail.way->unpaired;
}

void Unpaired::note_request(Slot slot, std::uint32_t psn) {
  // Noting starts well before it is needed, so that the first flows are known as rivals.
  const Way* way = flows_.detail(slot).way;
  if (way->unpaired <= kMostVisited / 2) return;
  requests_.resize(kRequests);
  const std::uint64_t hash = mix(way, psn);
  const auto check = static_cast<std::uint32_t>(hash >> 14);
  Request& request = requests_[(hash >> 46) % kRequests];
  request = {check, request.check == check && request.slot != slot ? kNoSlot : slot};
}

Slot Unpaired::sole_requester(const Way* way, std::uint32_t psn) const {
  if (requests_.empty()) return kNoSlot;
  const std::uint64_t hash = mix(way, psn);
  const Request& request = requests_[(hash >> 46) % kRequests];
  if (request.check != static_cast<std::uint32_t>(hash >> 14) || request.slot == kNoSlot) return kNoSlot;
  const bool still_there = flows_.flow(request.slot).in_use() && flows_.detail(request.slot).way == way &&
                           flows_.detail(request.slot).by_path.listed;
  return still_there ? request.slot : kNoSlot;
}

}  // namespace rocesniff::analysis
