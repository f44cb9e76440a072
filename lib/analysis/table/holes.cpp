#include "rocesniff/analysis/table/holes.h"

#include <algorithm>

namespace rocesniff::analysis {

const Hole* Holes::find(std::uint32_t psn) const {
  const auto* found =
      std::find_if(holes_.begin(), holes_.end(), [psn](const Hole& hole) { return hole.psns.contains(psn); });
  return found == holes_.end() ? nullptr : found;
}

bool Holes::fill(PsnRange seen) {
  const Hole* found = find(seen.begin);
  if (found == nullptr) return false;
  Hole& hole = holes_[static_cast<std::size_t>(found - holes_.data())];
  Hole rest = hole;
  rest.psns.begin = hole.psns.contains(seen.end) ? seen.end : hole.psns.end;
  hole.psns.end = seen.begin;
  if (!hole.psns.empty()) {
    if (!rest.psns.empty()) holes_.insert(found + 1, rest);
  } else if (rest.psns.empty()) {
    holes_.erase(found);
  } else {
    hole = rest;
  }
  return true;
}

Hole Holes::take_oldest(std::uint32_t limit) {
  Hole taken = holes_.front();
  if (taken.psns.contains(limit)) {
    taken.psns.end = holes_.front().psns.begin = limit;
  } else {
    holes_.erase(holes_.begin());
    if (holes_.empty()) holes_.shrink_to_fit();
  }
  return taken;
}

}  // namespace rocesniff::analysis
