#pragma once

#include <absl/container/node_hash_map.h>

#include <array>
#include <cstdint>
#include <utility>

#include "rocesniff/analysis/table/basics.h"
#include "rocesniff/analysis/table/episodes.h"
#include "rocesniff/wire/address.h"

namespace rocesniff::analysis {

// What all flows from one address to another have in common.
struct Way {
  std::uint32_t serial = 0;
  Slot first_unpaired = kNoSlot;  // Of those that have sent requests.
  std::uint32_t unpaired = 0;
  std::array<PendingNak, 2> stray_naks;  // Sent by unpaired flows; the newer first.
  Nanos stray_answer_time = kNever;
  Nanos mark_time = kNever;
  Nanos cnp_time = kNever;
  Nanos arrival_loss_time = kNever;  // A packet was lost before the point of capture.
  Nanos bulk_time = kNever;
  std::uint64_t bulk_dscps = 0;  // A bit for each.
  std::uint32_t sending_qps = 0;
  std::uint32_t qps_on_first_port = 0;
  std::uint16_t first_port = 0;
  bool ports_name_qps = false;  // The UDP source port has been seen to derive from the two QP numbers.
};

// The two ways between each pair of addresses, for as long as a flow uses either.
class Paths {
 public:
  // The way there and the way back, which stay where they are until leave().
  std::pair<Way*, Way*> enter(const wire::Address& src, const wire::Address& dst) {
    Path& path = paths_[ends(src, dst)];
    if (path.flows++ == 0) path.ways = {Way{++last_serial_}, Way{++last_serial_}};
    return {&path.ways[src > dst], &path.ways[dst > src]};
  }
  void leave(const wire::Address& src, const wire::Address& dst) {
    const auto found = paths_.find(ends(src, dst));
    if (--found->second.flows == 0) paths_.erase(found);
  }

 private:
  using Ends = std::pair<wire::Address, wire::Address>;
  struct EndsHash {
    std::size_t operator()(const Ends& both) const { return both.first.hash() + std::rotl(both.second.hash(), 23); }
  };
  struct Path {
    std::array<Way, 2> ways;
    std::uint32_t flows = 0;
  };

  static Ends ends(const wire::Address& a, const wire::Address& b) { return std::minmax(a, b); }

  absl::node_hash_map<Ends, Path, EndsHash> paths_;
  std::uint32_t last_serial_ = 0;
};

}  // namespace rocesniff::analysis
