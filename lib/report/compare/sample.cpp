#include "rocesniff/report/compare/sample.h"

#include <algorithm>

#include "rocesniff/report/compare/stream.h"

namespace rocesniff::report::compare {
namespace {

// An ACK's message count or a WRITE's address tells one wrap of the PSNs from the next.
std::uint64_t anchor_hash(const wire::Frame& frame, const wire::Packet& packet) {
  std::uint64_t hash = fingerprint(packet);
  const std::uint8_t* after_bth = frame.data + packet.bth_offset + wire::kBthSize;
  if (packet.has(wire::Packet::kHasAeth)) hash = mix(hash, wire::load32(after_bth));
  if (packet.has(wire::Packet::kHasReth)) hash = mix(hash, wire::load64(after_bth));
  return hash;
}

// Grows along the path.
int path_progress_of(const wire::Frame& frame, const wire::Packet& packet) {
  const std::uint8_t* ip = frame.data + packet.network_offset;
  const int hops_left = packet.encap != wire::Encap::kRoceV2 ? 0 : ip[ip[0] >> 4 == 4 ? 8 : 7];
  return (packet.has(wire::Packet::kCongested) ? 1 : 0) - 2 * hops_left;
}

}  // namespace

void Sample::add(const wire::Frame& frame, const wire::Packet& packet) {
  const std::uint64_t hash = anchor_hash(frame, packet);
  if (hash > highest_hash_) return;
  ++kept_.try_emplace(hash, Kept{packet.src, packet.dst, frame.time, 0, path_progress_of(frame, packet)})
        .first->second.copies;
  if (kept_.size() <= kMostKept) return;
  highest_hash_ /= 2;
  std::erase_if(kept_, [this](const auto& entry) { return entry.first > highest_hash_; });
}

std::vector<Anchor> Sample::anchors(const Sample& a, const Sample& b) {
  std::vector<Anchor> single;
  std::vector<Anchor> repeated;  // Which copy is which is uncertain, so these are a last resort.
  for (const auto& [hash, in_a] : a.kept_) {
    const auto found = b.kept_.find(hash);
    if (found == b.kept_.end()) continue;
    const Kept& in_b = found->second;
    (in_a.copies == 1 && in_b.copies == 1 ? single : repeated)
        .push_back({in_a.src, in_a.dst, {in_a.first_time, in_b.first_time}, in_b.path_progress - in_a.path_progress});
  }
  std::vector<Anchor>& best = single.empty() ? repeated : single;
  std::sort(best.begin(), best.end(), [](const Anchor& x, const Anchor& y) { return x.time < y.time; });
  return std::move(best);
}

}  // namespace rocesniff::report::compare
