#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "rocesniff/base/text.h"
#include "rocesniff/base/units.h"
#include "rocesniff/report/compare/comparison.h"
#include "rocesniff/wire/opcode.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::report::compare {
namespace {

char letter_of(Side side) { return side == kA ? 'A' : 'B'; }

std::string flow_text(const FlowKey& flow) {
  return fmt::format("{} > {} qp {}", flow.src.to_string(), flow.dst.to_string(), wire::format_qp(flow.dest_qp));
}

std::string_view evidence_text(Evidence evidence) {
  constexpr std::array<std::string_view, kEvidenceKinds> kTexts = {
      "the receiver asked for it", "it had to be sent again",        "a retry that got no answer", "amid resends",
      "it was answered",           "nothing shows what became of it"};
  return kTexts[static_cast<std::size_t>(evidence)];
}

class ComparisonText {
 public:
  ComparisonText(const Comparison& comparison, std::size_t most) : comparison_(comparison), most_(most) {}

  std::string write() {
    write_verdict();
    for (const Side side : {kA, kB}) write_capture(side);
    write_clocks();
    for (const Side side : {kA, kB}) write_direction(side);
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  std::uint64_t total(Side sender, Verdict verdict) const {
    const Direction& direction = comparison_.directions[sender];
    return direction.count(direction.totals, verdict);
  }

  void write_verdict() {
    const std::uint64_t forth = total(kA, Verdict::kLost);
    const std::uint64_t back = total(kB, Verdict::kLost);
    const std::uint64_t open = total(kA, Verdict::kUndetermined) + total(kB, Verdict::kUndetermined);
    if (forth + back != 0) {
      line("The network lost {} from A to B, and {} from B to A.\n", count_of(forth, "packet"), with_commas(back));
    } else if (open != 0) {
      line("No loss is proven, but {} went missing in the network or in a capture.\n", count_of(open, "packet"));
    } else {
      line("The network lost nothing between A and B.\n");
    }
  }

  void write_capture(Side side) {
    constexpr std::size_t kMostHosts = 4;
    const Capture& capture = comparison_.captures[side];
    std::string hosts;
    for (std::size_t i = 0; i < std::min(kMostHosts, capture.hosts.size()); ++i) {
      hosts += (i == 0 ? " at " : ", ") + capture.hosts[i].to_string();
    }
    if (capture.hosts.size() > kMostHosts) hosts += fmt::format(" and {} more", capture.hosts.size() - kMostHosts);
    const std::string unrelated =
        capture.unrelated == 0 ? "" : fmt::format(", {} of them with other hosts", with_commas(capture.unrelated));
    line("{} is {}{}: {}{}.", letter_of(side), printable(capture.path), hosts, count_of(capture.packets, "RDMA packet"),
         unrelated);
  }

  void write_clocks() {
    const Nanos offset = comparison_.clock_offset;
    const auto& trip = comparison_.round_trip;
    line("B's clock is {} {} A's{}.", format_duration(std::abs(offset)), offset < 0 ? "behind" : "ahead of",
         trip ? ", and a round trip takes " + format_duration(*trip) : ", counting the delay");
    if (comparison_.ends_guessed) line("Which host is at which end is a guess: settle it with --at-a or --at-b.");
  }

  void write_direction(Side sender) {
    const Direction& direction = comparison_.directions[sender];
    const Counts& totals = direction.totals;
    const char from = letter_of(sender);
    const char to = letter_of(other(sender));
    const auto row = [this](std::uint64_t count, const std::string& what) {
      if (count != 0) line("  {:>9}  {}", with_commas(count), what);
    };
    line("\nFrom {} to {}: {} sent", from, to, count_of(totals.sent(), "packet"));
    row(totals.arrived, "arrived");
    row(total(sender, Verdict::kLost), "lost in the network");
    row(total(sender, Verdict::kUndetermined), fmt::format("undetermined: lost, or missed by {}'s capture", to));
    row(total(sender, Verdict::kMissedByCapture), fmt::format("arrived, but missed by {}'s capture", to));
    row(totals.missed_by_sender, fmt::format("more arrived, but were missed by {}'s capture", from));
    row(totals.outside, "more are from a time that only one capture covers");
    row(totals.ce_marked, "marked CE on the way");
    for (const auto& [remark, packets] : direction.remarks) row(packets, remark_text(remark));
    row(totals.corrupted, "left with a good ICRC and arrived with a bad one");
    write_flows(direction);
    write_missing(sender, Verdict::kLost, "Lost");
    write_missing(sender, Verdict::kUndetermined, "Undetermined");
  }

  static std::string remark_text(const Remark& remark) {
    if (remark.field != "ecn") {
      return fmt::format("re-marked from {} {} to {}", remark.field == "dscp" ? "DSCP" : "VLAN priority", remark.from,
                         remark.to);
    }
    return fmt::format("re-marked from ECN {} to {}", wire::ecn_name(static_cast<wire::Ecn>(remark.from)),
                       wire::ecn_name(static_cast<wire::Ecn>(remark.to)));
  }

  void write_flows(const Direction& direction) {
    using Trouble = std::array<std::uint64_t, 5>;
    std::vector<std::tuple<Trouble, std::uint64_t, FlowKey>> troubled;
    for (const auto& [flow, counts] : direction.flows) {
      const Trouble trouble{direction.count(counts, Verdict::kLost), counts.corrupted,
                            direction.count(counts, Verdict::kUndetermined), counts.ce_marked, counts.remarked};
      if (trouble != Trouble{}) troubled.emplace_back(trouble, counts.sent(), flow);
    }
    if (troubled.empty()) return;
    std::sort(troubled.rbegin(), troubled.rend());
    constexpr std::string_view kRow = "  {:>9} {:>9} {:>9} {:>12} {:>9} {:>9}  {}";
    line("");
    line(kRow, "sent", "lost", "corrupted", "undetermined", "CE", "re-marked", "flow");
    for (const auto& [trouble, sent, flow] : std::span(troubled).first(std::min(most_, troubled.size()))) {
      line(kRow, sent, trouble[0], trouble[1], trouble[2], trouble[3], trouble[4], flow_text(flow));
    }
    if (troubled.size() > most_) line("  and {}", count_of(troubled.size() - most_, "more flow"));
  }

  void write_missing(Side sender, Verdict verdict, std::string_view heading) {
    const Direction& direction = comparison_.directions[sender];
    const Capture& capture = comparison_.captures[sender];
    const std::uint64_t all = total(sender, verdict);
    if (all == 0) return;
    line("\n  {}, by frame of {}:", heading, letter_of(sender));
    std::size_t listed = 0;
    for (const MissingPacket& missing : direction.missing) {
      if (direction.verdict(missing.evidence) != verdict || listed == most_) continue;
      ++listed;
      const Sighting& sent = missing.sent;
      const bool name_file = capture.files.size() > 1 && sent.file < capture.files.size();
      line("  {:>9}  {} {} psn {} {} ({}){}", sent.frame, format_time(sent.time, 6).substr(11, 15),
           flow_text(sent.flow), sent.psn, wire::opcode_name(sent.opcode), evidence_text(missing.evidence),
           name_file ? " in " + printable(capture.files[sent.file]) : "");
    }
    if (listed < all) line("  and {} more: see --limit and --json", with_commas(all - listed));
  }

  const Comparison& comparison_;
  std::size_t most_;
  std::string text_;
};

}  // namespace

std::string to_text(const Comparison& comparison, std::size_t most_listed) {
  return ComparisonText(comparison, most_listed).write();
}

}  // namespace rocesniff::report::compare
