#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"
#include "rocesniff/wire/layout.h"

// Two captures of the same traffic, taken at its two ends: what left one and never reached the other.
namespace rocesniff::report::compare {

// Index of the capture, and of the direction that starts at it.
enum Side : std::uint8_t { kA, kB };
constexpr Side other(Side side) { return side == kA ? kB : kA; }

struct Options {
  std::array<std::string, 2> paths;                 // Files or folders. Each is read several times.
  std::array<std::vector<wire::Network>, 2> hosts;  // Those known to be at each end; otherwise it is worked out.
  std::uint16_t udp_port = wire::kRoceV2Port;
};

struct FlowKey {
  wire::Address src;
  wire::Address dst;
  std::uint32_t dest_qp = 0;

  friend bool operator==(const FlowKey&, const FlowKey&) = default;
  friend auto operator<=>(const FlowKey&, const FlowKey&) = default;
};

// What the traffic says of a packet that is in the sender's capture and not in the receiver's.
enum class Evidence : std::uint8_t {
  kAskedFor,       // A NAK or a repeated READ request names it.
  kResent,         // It was the first that had to be sent again.
  kNeverAnswered,  // It is a retry, and no answer came.
  kBehindLoss,     // It would have been resent, or ignored, whether or not it arrived.
  kAnswered,       // The receiver acknowledged it, or did not ask for it again.
  kNone,
};
inline constexpr std::size_t kEvidenceKinds = 6;

enum class Verdict : std::uint8_t { kLost, kUndetermined, kMissedByCapture };

// "asked_for", ...; "lost", "undetermined", "missed_by_capture".
std::string_view name(Evidence evidence);
std::string_view name(Verdict verdict);

struct Counts {
  std::uint64_t arrived = 0;                            // In both captures.
  std::array<std::uint64_t, kEvidenceKinds> missing{};  // In the sender's alone.
  std::uint64_t missed_by_sender = 0;                   // In the receiver's alone.
  std::uint64_t outside = 0;                            // In one, from a time that the other does not cover.
  std::uint64_t ce_marked = 0;
  std::uint64_t remarked = 0;
  std::uint64_t corrupted = 0;

  std::uint64_t all_missing() const;
  std::uint64_t sent() const { return arrived + all_missing(); }
};

// One packet, where one capture has it.
struct Sighting {
  FlowKey flow;
  std::uint64_t frame = 0;  // As `rocesniff read` numbers it.
  std::uint32_t file = 0;   // Index into Capture::files.
  Nanos time = 0;
  std::uint32_t psn = 0;
  std::uint8_t opcode = 0;
};

struct MissingPacket {
  Sighting sent;
  Evidence evidence = Evidence::kNone;
};

struct Remark {
  std::string_view field;  // "dscp", "ecn" or "vlan_priority".
  unsigned from = 0;
  unsigned to = 0;

  friend auto operator<=>(const Remark&, const Remark&) = default;
};

// The traffic from one end to the other.
struct Direction {
  static constexpr std::size_t kMaxFlows = 262'144;  // Further ones are in `totals` alone.
  static constexpr std::size_t kMaxListed = 20'000;  // For each kind of evidence, and of `marked`.

  Counts totals;
  std::map<FlowKey, Counts> flows;
  std::map<Remark, std::uint64_t> remarks;
  std::vector<MissingPacket> missing;  // In the sender's order.
  std::vector<Sighting> marked;        // Those that gained a CE mark, as the receiver's capture has them.

  // Weaker evidence counts only if the receiver's capture is seen to miss little, or nothing.
  Verdict verdict(Evidence evidence) const;
  std::uint64_t count(const Counts& counts, Verdict wanted) const;
};

struct Capture {
  std::string path;
  std::vector<std::string> files;
  std::uint64_t packets = 0;
  std::uint64_t unrelated = 0;  // Between hosts that are not at these two ends.
  Nanos first = 0;              // Of its frames of any kind, on its own clock.
  Nanos last = 0;
  std::vector<wire::Address> hosts;  // Those found to be at this end.
  bool damaged = false;
};

struct Comparison {
  std::array<Capture, 2> captures;
  std::array<Direction, 2> directions;  // From A to B, and back.
  Nanos clock_offset = 0;               // B's clock less A's. It includes the delay if traffic goes only one way.
  std::optional<Nanos> round_trip;      // Between the two capture points.
  bool ends_guessed = false;            // For some hosts, nothing showed which end they are at.
};

// Memory does not grow with the captures' size. Throws Error, also if they have no packet in common.
Comparison compare(const Options& options);

// At most `most_listed` flows or packets in each list.
std::string to_text(const Comparison& comparison, std::size_t most_listed);
std::string to_json_text(const Comparison& comparison);

}  // namespace rocesniff::report::compare
