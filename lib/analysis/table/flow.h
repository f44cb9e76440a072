#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <utility>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/table/episodes.h"
#include "rocesniff/analysis/table/holes.h"
#include "rocesniff/analysis/table/paths.h"
#include "rocesniff/wire/opcode.h"

// A flow is all that one address sends to one QP of another: its own requests, and its responses to the requests of the
// flow that it is paired with. What every packet touches is in Flow, and the rest in Detail.
namespace rocesniff::analysis {

// More PSNs than any card keeps unacknowledged.
inline constexpr std::int32_t kPsnWindow = 1 << 16;

struct FlowKey {
  static constexpr std::uint32_t kNoQp = 0xffffffff;

  wire::Address src;
  wire::Address dst;
  std::uint32_t qp = kNoQp;

  friend bool operator==(const FlowKey&, const FlowKey&) = default;
};

inline FlowKey key_of(const wire::Packet& packet) { return {packet.src, packet.dst, packet.dest_qp}; }

inline std::uint32_t hash_flow(const wire::Address& src, const wire::Address& dst, std::uint32_t qp) {
  const auto mix = [](std::uint64_t a, std::uint64_t b) {
    const __uint128_t product = __uint128_t{a ^ 0x9e3779b97f4a7c15} * (b ^ 0xc2b2ae3d27d4eb4f);
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  };
  const std::uint64_t ends = mix(src.back() + std::rotl(src.front(), 29), dst.back() + std::rotl(dst.front(), 29));
  const std::uint64_t hash = mix(ends + qp, 0);
  return static_cast<std::uint32_t>(hash ^ hash >> 32);
}

struct FlowKeyHash {
  std::size_t operator()(const FlowKey& key) const { return hash_flow(key.src, key.dst, key.qp); }
};

struct alignas(64) Flow {
  enum Flag : std::uint16_t {
    kRequests = 1 << 0,       // It has sent a request, so next_psn and unacked_psn hold.
    kInStep = 1 << 1,         // A request with next_psn needs no second look.
    kProbing = 1 << 2,        // The answer to probe_psn is being timed.
    kAwaiting = 1 << 3,       // Its last request called for an answer.
    kAsksForAcks = 1 << 4,    // It has been seen to set AckReq.
    kWatched = 1 << 5,        // It has holes or is recovering, so every answer to it matters.
    kResponded = 1 << 6,      // It has sent a response, so the response fields hold.
    kReadResponses = 1 << 7,  // ... and next_response too.
    kMidResponse = 1 << 8,    // Its last READ response did not end its message.
    kKnowsMtu = 1 << 9,
    kGoodIcrc = 1 << 10,    // Some of its ICRCs are good.
    kCongested = 1 << 11,   // Its rate is being measured, packet by packet.
    kUnreviewed = 1 << 12,  // Something may be waiting to be judged.
    kToldQuiet = 1 << 13,
    kIpIdsVary = 1 << 14,
  };
  // In message_bytes: a packet of this message was not seen.
  static constexpr std::uint32_t kSizeUnknown = 0xffffffff;

  bool has(unsigned flag) const { return (flags & flag) != 0; }
  void set(unsigned flag, bool on = true) { flags = static_cast<std::uint16_t>(on ? flags | flag : flags & ~flag); }
  void clear(unsigned flag) { set(flag, false); }
  bool in_use() const { return key.qp != FlowKey::kNoQp; }
  bool paired() const { return peer != kNoSlot; }
  bool carries(const wire::Packet& packet) const {
    return key.qp == packet.dest_qp && key.src == packet.src && key.dst == packet.dst;
  }
  PsnRange outstanding() const { return {wire::psn_before(unacked_psn, next_psn) ? unacked_psn : next_psn, next_psn}; }

  FlowKey key;
  Slot peer = kNoSlot;
  Slot home = kNoSlot;         // Its connection's slot: its own or its peer's.
  std::uint32_t messages = 0;  // Since its last review.
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;

  // The second cache line: all that an ACK or the sweep needs of a requester.
  Nanos last_time = 0;
  Nanos review_at = 0;
  Nanos request_time = 0;
  std::uint64_t payload_bytes = 0;
  std::uint32_t next_psn = 0;  // Past the highest so far.
  std::uint32_t unacked_psn = 0;
  std::uint32_t probe_psn = 0;
  std::uint32_t probe_clock = 0;
  std::uint32_t message_bytes = 0;
  std::uint32_t last_message_bytes = kSizeUnknown;
  std::uint16_t flags = 0;
  std::uint16_t marking = 0;  // Of its bulk data, once there has been enough.
  std::uint16_t request_ip_id = 0;
  std::uint16_t largest_payload = 0;

  // The third: only responses, and messages of a new size, come here.
  Nanos response_time = 0;
  Latency latency;  // Of its answers.
  Nanos quickest_answer = std::numeric_limits<Nanos>::max();
  std::uint32_t response_psn = 0;
  std::uint32_t next_response = 0;  // Past the highest READ response so far.
  std::uint32_t response_bytes = 0;
  std::uint32_t smallest_message = kSizeUnknown;
  std::uint32_t largest_message = 0;
  std::uint16_t response_ip_id = 0;
  std::uint8_t syndrome = 0;
};
static_assert(sizeof(Flow) == 192 && offsetof(Flow, last_time) == 64 && offsetof(Flow, response_time) == 128);

// The PSNs of a requester's latest READs.
struct Reads {
  std::array<std::uint32_t, 16> starts{};
  std::uint64_t count = 0;
  std::uint32_t forgotten = 0;   // The highest start that has made way.
  std::uint32_t last_start = 0;  // Of the one with the highest PSN.
  std::uint32_t last_end = 0;
  std::uint32_t last_length = 0;
  bool open = false;  // How many PSNs the last one took is not known yet.

  std::span<const std::uint32_t> known() const { return {starts.data(), std::min<std::size_t>(count, starts.size())}; }
  void add(std::uint32_t psn) {
    const std::uint32_t dropped = std::exchange(starts[count++ % starts.size()], psn);
    if (count > starts.size() && (count == starts.size() + 1 || wire::psn_before(forgotten, dropped)))
      forgotten = dropped;
  }
  // Where the first READ in the range starts; its end if there is none.
  std::uint32_t first_in(PsnRange range) const {
    for (const std::uint32_t start : known()) {
      if (range.contains(start)) range.end = start;
    }
    return range.end;
  }
  bool never_had(std::uint32_t psn) const {
    return reach_back_to(psn) && std::find(known().begin(), known().end(), psn) == known().end();
  }
  // No READ from `psn` on has been forgotten.
  bool reach_back_to(std::uint32_t psn) const { return count <= starts.size() || wire::psn_before(forgotten, psn); }
};

// Where a flow first sent a packet of some size.
struct SizeStep {
  std::uint32_t psn = 0;
  std::uint16_t largest_before = 0;
  bool reached = false;
};

struct RateMark {
  Nanos time = 0;
  std::uint64_t bytes = 0;
};

// Neighbours in one of the lists of unpaired flows.
struct Links {
  Slot previous = kNoSlot;
  Slot next = kNoSlot;
  bool listed = false;
};

// Each is counted on the flow whose packet it is, but for `cnp_charged`.
struct FlowCounts {
  std::uint64_t messages = 0;  // Up to the last review.
  std::uint64_t resent = 0;
  std::uint64_t seq_naks = 0;
  std::uint64_t rnr_naks = 0;
  std::uint64_t cnp = 0;
  std::uint64_t cnp_charged = 0;  // The peer's CNPs; its own while it had no peer.
  std::uint64_t ce = 0;
  std::uint64_t icrc_errors = 0;
  std::uint64_t reordered = 0;
  std::uint64_t uncaptured = 0;
  std::uint64_t duplicates = 0;
  std::uint32_t fatal_naks = 0;
  std::uint32_t timeouts = 0;
  Nanos stalled = 0;
};

template <typename T>
T& on_demand(std::unique_ptr<T>& part) {
  if (!part) part = std::make_unique<T>();
  return *part;
}

struct Detail {
  static constexpr std::uint32_t kNoSeries = 0xffffffff;
  // The payloads at which a path may fail: a 1,024-byte packet, and one too long for plain Ethernet.
  static constexpr std::array<std::uint16_t, 2> kSizeSteps{1024, 1441};

  std::uint64_t id = 0;
  Nanos first_time = 0;
  Way* way = nullptr;  // From its source to its destination.
  Way* back = nullptr;
  FlowCounts counts;
  RateMark older_mark;
  RateMark newer_mark;

  Holes request_holes;
  Holes response_holes;
  PsnRange responses_skipped;  // By the latest round of repeated READ responses.
  Nanos hole_time = 0;         // When the newest of either opened.
  std::uint32_t first_psn = 0;
  std::array<SizeStep, kSizeSteps.size()> size_steps;

  std::unique_ptr<Reads> reads;
  std::unique_ptr<Recovery> recovery;
  std::unique_ptr<Congestion> congestion;
  std::unique_ptr<BadIcrcs> bad_icrcs;

  Links by_port;
  Links by_path;
  std::uint32_t pairing_attempts = 0;
  std::uint32_t earlier_answer = kNoPsn;     // One that fitted no request when it came.
  Slot favourite = kNoSlot;                  // What its last answer fitted best, though not beyond doubt.
  std::uint32_t source_qp = FlowKey::kNoQp;  // From the DETH, on UD.

  std::uint32_t series = kNoSeries;
  std::uint32_t reported = 0;  // A bit for each kind of finding that names it.
  Nanos report_time = kNever;
  Service service;

  std::uint64_t bulk_frame = 0;  // Where `marking` was settled; until then, its first request.
  std::uint32_t bulk_bytes = 0;  // Sent with `next_marking`, which is not yet the flow's.
  std::uint16_t next_marking = 0;
  std::uint16_t mtu = 0;
  std::uint16_t udp_port = 0;

  std::optional<std::uint16_t> vlan_tci;
  std::uint8_t traffic_class = 0;
  wire::Transport transport = wire::Transport::kRc;
  wire::Encap encap = wire::Encap::kRoceV2;
  wire::Direction direction = wire::Direction::kUnknown;
  PairedBy paired_by = PairedBy::kNone;
  ConnectionState state = ConnectionState::kOpen;
  bool active_side = false;  // It sent the CM's REQ.
  bool began_with_answer = false;
  bool dc = false;
  bool after_rnr_nak = false;
  bool repeating_responses = false;
  bool past_start = false;    // It is so far beyond first_psn that the two cannot be compared.
  bool port_counted = false;  // Towards its way's spread of UDP ports.
};

// Transports whose two directions make a connection.
constexpr bool is_connected(wire::Transport transport) {
  return transport == wire::Transport::kRc || transport == wire::Transport::kUc || transport == wire::Transport::kXrc;
}

// Bytes a second over the last second or two, of which a younger flow is taken to have idled the rest.
inline double recent_rate(const Flow& flow, const Detail& detail, Nanos now) {
  if (elapsed(flow.last_time, now) > 2 * kSecond) return 0;
  const Nanos span = std::max(elapsed(detail.older_mark.time, now), kSecond);
  return static_cast<double>(flow.bytes - detail.older_mark.bytes) / to_seconds(span);
}

}  // namespace rocesniff::analysis
