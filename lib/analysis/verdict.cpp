#include "rocesniff/analysis/verdict.h"

#include <fmt/format.h>

#include <algorithm>

#include "rocesniff/base/text.h"

namespace rocesniff::analysis {
namespace {

// When a reason makes a verdict inconclusive.
enum class Matters {
  // Whole connections escape judgement, and one of them is enough to stall a job.
  kAboveOnePercent,
  // Packets are missing here and there, so a lasting fault still shows in the rest.
  kAboveTenPercent,
  kAlways,
  kNever,
};
// However busy the other connections are.
constexpr std::uint64_t kManyUnjudgedPackets = 1000;

struct ReasonInfo {
  std::string_view name;
  Matters matters;
  std::string_view text;
};

// In the order of Verdict::Reason.
constexpr ReasonInfo kReasonTable[] = {
    {"unknown_transport", Matters::kAboveOnePercent, "the transport is not one that rocesniff follows"},
    {"one_direction", Matters::kAboveOnePercent, "one direction is missing, or the peer is not listening"},
    {"same_addresses", Matters::kAboveOnePercent, "both ways have the same LIDs or addresses, which give no direction"},
    {"untracked", Matters::kAboveOnePercent, "the flow table is full; raise --max-flows"},
    {"storage_commands", Matters::kNever, "storage commands were not captured, or not in a protocol that is followed"},
    {"malformed", Matters::kAboveOnePercent, "frames end before the RDMA header does"},
    {"missed", Matters::kAboveTenPercent, "the capture missed packets"},
    {"other_functions", Matters::kAboveTenPercent, "the wire has traffic that this PCI function never sees (SR-IOV)"},
    {"not_capturing", Matters::kAlways, "a port is not being captured, or was not for a while"},
    {"link_down", Matters::kAlways, "a link that carried RDMA is down"},
    {"thinned", Matters::kAlways, "the write budget thinned the capture"},
    {"damaged", Matters::kAlways, "a file could not be read to its end"},
};
static_assert(std::size(kReasonTable) == static_cast<std::size_t>(Verdict::Reason::kDamaged) + 1);
static_assert(kNotJudgedCount == static_cast<std::size_t>(Verdict::Reason::kUntracked));

const ReasonInfo& reason_info(Verdict::Reason reason) { return kReasonTable[static_cast<std::size_t>(reason)]; }

bool were_unseen(Verdict::Reason reason) {
  return reason >= Verdict::Reason::kMalformed && reason <= Verdict::Reason::kNotCapturing;
}

}  // namespace

Verdict Verdict::between(const Totals& before, const Totals& after, std::uint64_t missed) {
  const auto grown = [](std::uint64_t from, std::uint64_t to) { return to - std::min(from, to); };
  Verdict verdict;
  verdict.packets_ = grown(before.packets, after.packets);
  for (std::size_t i = 0; i < kNotJudgedCount; ++i) {
    verdict.add(static_cast<Reason>(i), grown(before.not_judged[i], after.not_judged[i]));
  }
  // Evicting idle flows is normal. When it is this frequent, flows are forgotten between their own packets.
  const std::uint64_t evictions = grown(before.evictions, after.evictions);
  verdict.add(Reason::kUntracked, grown(before.untracked_packets, after.untracked_packets) +
                                      (evictions * 100 > verdict.packets_ ? evictions : 0));
  verdict.add(Reason::kStorageCommands, grown(before.storage_not_judged, after.storage_not_judged));
  // With no packet at all, the result is kNoRdma and the capture's own advice says why.
  if (verdict.packets_ > 0) verdict.add(Reason::kMalformed, grown(before.malformed, after.malformed));
  verdict.add(Reason::kMissed, std::max(missed, grown(before.uncaptured, after.uncaptured)));
  return verdict;
}

void Verdict::add(Reason reason, std::optional<std::uint64_t> packets) {
  const Matters matters = reason_info(reason).matters;
  if (packets == 0 && matters != Matters::kAlways) return;
  list({reason, packets});
  if (matters == Matters::kNever) return;
  if (matters == Matters::kAlways || !packets) {
    incomplete_ = true;
  } else if (matters == Matters::kAboveOnePercent) {
    incomplete_ |= *packets * 100 > packets_ || *packets >= kManyUnjudgedPackets;
  } else {
    incomplete_ |= *packets * 10 > packets_ + *packets;
  }
}

void Verdict::list(const Gap& gap) {
  const auto place = std::find_if(gaps_.begin(), gaps_.end(), [&](const Gap& it) { return it.reason >= gap.reason; });
  if (place == gaps_.end() || place->reason != gap.reason) {
    gaps_.insert(place, gap);
  } else if (gap.packets) {
    place->packets = place->packets.value_or(0) + *gap.packets;
  }
}

void Verdict::merge(const Verdict& other) {
  packets_ += other.packets_;
  for (const Gap& gap : other.gaps_) list(gap);
  add(other.worst_);
  incomplete_ |= other.incomplete_;
}

Verdict::Result Verdict::result() const {
  if (worst_ != Severity::kInfo) return worst_ == Severity::kError ? Result::kError : Result::kWarning;
  if (incomplete_) return Result::kInconclusive;
  return packets_ == 0 ? Result::kNoRdma : Result::kHealthy;
}

bool Verdict::has(Reason reason) const {
  return std::any_of(gaps_.begin(), gaps_.end(), [reason](const Gap& gap) { return gap.reason == reason; });
}

std::string Verdict::not_judged_text() const {
  std::uint64_t all = packets_;
  for (const Gap& gap : gaps_) all += were_unseen(gap.reason) ? gap.packets.value_or(0) : 0;
  std::vector<std::string> parts;
  for (const Gap& gap : gaps_) {
    std::string& part = parts.emplace_back(reason_info(gap.reason).text);
    if (gap.packets.value_or(0) == 0) continue;
    const std::uint64_t percent = *gap.packets * 100 / std::max(all, *gap.packets);
    part +=
        fmt::format(" ({}, {}%)", count_of(*gap.packets, "packet"), percent == 0 ? "under 1" : std::to_string(percent));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string_view name(Verdict::Result result) {
  constexpr std::string_view kNames[] = {"no_rdma", "healthy", "inconclusive", "warning", "error"};
  return kNames[static_cast<std::size_t>(result)];
}

std::string_view name(Verdict::Reason reason) { return reason_info(reason).name; }

}  // namespace rocesniff::analysis
