#include "rocesniff/report/compare/comparison.h"

#include <numeric>

#include "rocesniff/report/compare/alignment.h"
#include "rocesniff/report/compare/matcher.h"

namespace rocesniff::report::compare {

std::string_view name(Evidence evidence) {
  constexpr std::array<std::string_view, kEvidenceKinds> kNames = {"asked_for",   "resent",   "never_answered",
                                                                   "behind_loss", "answered", "none"};
  return kNames[static_cast<std::size_t>(evidence)];
}

std::string_view name(Verdict verdict) {
  constexpr std::string_view kNames[] = {"lost", "undetermined", "missed_by_capture"};
  return kNames[static_cast<std::size_t>(verdict)];
}

std::uint64_t Counts::all_missing() const { return std::accumulate(missing.begin(), missing.end(), std::uint64_t{0}); }

Verdict Direction::verdict(Evidence evidence) const {
  const std::uint64_t proven_misses = totals.missing[static_cast<std::size_t>(Evidence::kAnswered)];
  switch (evidence) {
    case Evidence::kAskedFor: return Verdict::kLost;
    case Evidence::kResent:
    case Evidence::kNeverAnswered: return proven_misses * 10 <= totals.sent() ? Verdict::kLost : Verdict::kUndetermined;
    case Evidence::kBehindLoss: return proven_misses == 0 ? Verdict::kLost : Verdict::kUndetermined;
    case Evidence::kAnswered: return Verdict::kMissedByCapture;
    case Evidence::kNone: break;
  }
  return Verdict::kUndetermined;
}

std::uint64_t Direction::count(const Counts& counts, Verdict wanted) const {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < kEvidenceKinds; ++i) {
    if (verdict(static_cast<Evidence>(i)) == wanted) sum += counts.missing[i];
  }
  return sum;
}

Comparison compare(const Options& options) {
  Comparison comparison;
  const Alignment alignment(options, comparison);
  for (const Side sender : {kA, kB}) match_direction(options, alignment, sender, comparison);
  return comparison;
}

}  // namespace rocesniff::report::compare
