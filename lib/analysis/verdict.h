#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/analysis/totals.h"

namespace rocesniff::analysis {

// What was seen and judged, of a capture, a port or a host. Every view takes its verdict from here.
class Verdict {
 public:
  enum class Result : std::uint8_t { kNoRdma, kHealthy, kInconclusive, kWarning, kError };  // The worst last.

  // Why some traffic was not judged. The first are those of NotJudged.
  enum class Reason : std::uint8_t {
    kUnknownTransport,
    kOneDirection,
    kSameAddresses,
    kUntracked,        // The flow table had no room.
    kStorageCommands,  // Their transport was judged all the same.
    kMalformed,        // RDMA framing without a whole BTH.
    kMissed,           // The capture did not get them.
    kOtherFunctions,   // On the wire, but for other PCI functions of the card, as with SR-IOV.
    kNotCapturing,     // Paused, detached, waiting for its device, or stuck.
    kLinkDown,
    kThinned,  // A file kept only some packets.
    kDamaged,  // A file could not be read to its end.
  };

  struct Gap {
    Reason reason;
    std::optional<std::uint64_t> packets;  // Absent if nothing counted them.
  };

  // Of the packets counted between two readings. `missed` is how many more the capture is known to have lacked; the
  // gaps in PSNs count instead if they are more.
  static Verdict between(const Totals& before, const Totals& after, std::uint64_t missed = 0);
  static Verdict of(const Totals& totals, std::uint64_t missed = 0) { return between({}, totals, missed); }

  // Too few packets to matter are listed, and leave the result as it is.
  void add(Reason reason, std::optional<std::uint64_t> packets);
  void add(Severity finding) { worst_ = std::max(worst_, finding); }
  // Another port's. A busy port that is well does not hide a quiet one that was not judged.
  void merge(const Verdict& other);

  Result result() const;
  // A real part of the traffic was not judged. This can hold beside a warning or an error too.
  bool incomplete() const { return incomplete_; }
  std::uint64_t packets() const { return packets_; }
  const std::vector<Gap>& not_judged() const { return gaps_; }
  bool has(Reason reason) const;
  // "the capture missed packets (8,900 packets, 89%); ...". Empty if everything was judged.
  std::string not_judged_text() const;

 private:
  void list(const Gap& gap);

  std::uint64_t packets_ = 0;  // Seen.
  std::vector<Gap> gaps_;      // One for each reason, in their order.
  Severity worst_ = Severity::kInfo;
  bool incomplete_ = false;
};

// As in JSON.
std::string_view name(Verdict::Result result);
std::string_view name(Verdict::Reason reason);

}  // namespace rocesniff::analysis
