#include "rocesniff/analysis/duplicates/duplicate_filter.h"

#include <algorithm>
#include <cstdlib>

namespace rocesniff::analysis {
namespace {

// Merged captures of one packet lie as far apart as their hosts' clocks, which NTP keeps well within this.
constexpr Nanos kMostClockSkew = 50 * kMillisecond;
constexpr int kMostCompared = 16;

}  // namespace

std::uint32_t& DuplicateFilter::bucket(const Entry& entry) {
  const std::uint64_t key =
      (std::uint64_t{entry.flow} << 32 | entry.opcode_and_psn) + (std::uint64_t{entry.ip_id} << 40);
  return tables_.newest_in_bucket[(key * 0x9e3779b97f4a7c15 >> 48) % kRingSize];
}

void DuplicateFilter::index_new_entries() {
  if (written_ - indexed_ > kRingSize) indexed_ = written_ - kRingSize;
  for (; indexed_ != written_; ++indexed_) {
    const Entry& entry = tables_.ring[indexed_ % kRingSize];
    std::uint32_t& newest = bucket(entry);
    tables_.older_in_bucket[indexed_ % kRingSize] = newest;
    newest = indexed_;
    Traits& traits = tables_.traits[entry.flow % tables_.traits.size()];
    if (traits.flow != entry.flow) {
      traits = {entry.flow, entry.ip_id};
      traits.furthest.fill(indexed_);  // Beyond any place that the flow had before.
    }
    if (entry.earlier == 0) tables_.place_in_flow[indexed_ % kRingSize] = ++traits.furthest[0];
    traits.ip_ids_vary |= traits.first_ip_id != entry.ip_id;
    traits.ip_ids_are_psns &= entry.ip_id == static_cast<std::uint16_t>(entry.opcode_and_psn);
  }
}

DuplicateFilter::Entry* DuplicateFilter::find(const Entry& packet) {
  std::uint32_t at = bucket(packet);
  for (int compared = 0; compared < kMostCompared && at != 0 && written_ - 1 - at < kRingSize; ++compared) {
    Entry& entry = tables_.ring[at % kRingSize];
    // Between two VLANs a copy has crossed a router. Without that, they are two tenants.
    const bool other_tenant = entry.segment != packet.segment && entry.segment != 0 && packet.segment != 0 &&
                              entry.hop_limit == packet.hop_limit;
    if (entry.flow == packet.flow && entry.opcode_and_psn == packet.opcode_and_psn && entry.ip_id == packet.ip_id &&
        entry.syndrome == packet.syndrome && !other_tenant) {
      return &entry;
    }
    at = tables_.older_in_bucket[at % kRingSize];
  }
  return nullptr;
}

Sighting DuplicateFilter::look_up(const wire::Packet& packet, std::uint32_t flow, std::uint32_t segment, Nanos now) {
  index_new_entries();
  Entry entry = entry_of(packet, flow, segment, now);
  Sighting sighting;
  if (Entry* earlier = find(entry)) {
    Traits unknown;
    Traits& kept = tables_.traits[flow % tables_.traits.size()];
    Traits& traits = kept.flow == flow ? kept : unknown;
    const bool id_is_proof = traits.ip_ids_vary && !traits.ip_ids_are_psns;
    const bool routed = earlier->hop_limit != entry.hop_limit;
    const bool elsewhere = routed || earlier->segment != entry.segment;
    const Nanos age = std::abs(now - earlier->time);
    // Where the copies have crossed a router, a packet that has not is a new transmission.
    if (age < (id_is_proof ? kMostClockSkew : kMostMirrorDelay) &&
        (id_is_proof || elsewhere || !traits.copies_are_routed)) {
      traits.copies_are_routed |= routed;
      sighting = {.kind = Sighting::Kind::kAlike, .was_marked = earlier->marked, .age = age};
      if (id_is_proof || elsewhere) {
        sighting.kind = Sighting::Kind::kCopy;
        earlier->marked |= entry.marked;
        return sighting;
      }
      // A multiple of every usual number of copies, so that the count may wrap.
      sighting.earlier = entry.earlier = earlier->earlier % 240 + 1;
      const std::uint32_t place = tables_.place_in_flow[written_ % kRingSize] =
          tables_.place_in_flow[earlier - tables_.ring.data()];
      std::uint32_t& furthest = traits.furthest[std::min<std::size_t>(entry.earlier, kMostSightings - 1)];
      const auto ahead = static_cast<std::int32_t>(place - furthest);
      sighting.step = static_cast<std::int8_t>(std::clamp(ahead, -128, 127));
      if (ahead > 0) furthest = place;
    }
  }
  tables_.ring[written_++ % kRingSize] = entry;
  return sighting;
}

}  // namespace rocesniff::analysis
