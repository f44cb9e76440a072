#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/flows/basics.h"
#include "rocesniff/analysis/flows/pool.h"
#include "rocesniff/analysis/flows/recovery.h"
#include "rocesniff/wire/opcode.h"

// A flow is all that one address sends to one QP of another: its own requests, and its responses to the requests of the
// flow that it is paired with. What every packet touches is in Flow, and the rest in FlowColdState.
namespace rocesniff::analysis {

// docs/architecture.md has the diagram, and transport/requester.cpp the transitions.
enum class RequesterState : std::uint8_t {
  kIdle,                // It has sent no request.
  kUnknown,             // The capture has missed frames since its last packet.
  kInOrder,             // Its last request was its highest so far.
  kFillingHoles,        // Its last request filled a hole, and no NAK had asked for it.
  kAwaitingRetransmit,  // It was sent a sequence NAK.
  kRnrWait,             // It was sent an RNR NAK.
  kRetransmitting,      // It has gone back, and not yet caught up.
  kRetrying,            // It has retransmitted after a timeout, and no answer has come.
};

enum class ResponderState : std::uint8_t {
  kIdle,           // It has sent no response.
  kAcknowledging,  // It has sent no READ response.
  kBetweenReads,
  kInRead,  // Its last READ response did not end its message.
};

// How bulk data is classed: DSCP, whether it is ECN-capable, and VLAN priority.
struct Marking {
  std::uint16_t bits = 0;  // 0 is none.

  static Marking of(std::uint8_t traffic_class, bool tagged, std::uint16_t vlan_tci) {
    const unsigned vlan = tagged ? 0x800 | (vlan_tci >> 13) << 8 : 0;
    return {static_cast<std::uint16_t>(vlan | (traffic_class & 0xfc) | ((traffic_class & 3) != 0 ? 3 : 1))};
  }
  explicit operator bool() const { return bits != 0; }
  unsigned dscp() const { return bits >> 2 & 0x3f; }
  bool ecn_capable() const { return (bits & 2) != 0; }
  bool tagged() const { return (bits & 0x800) != 0; }
  unsigned priority() const { return bits >> 8 & 7; }
};

struct alignas(64) Flow {
  // In message_bytes: a packet of this message was not seen.
  static constexpr std::uint32_t kSizeUnknown = 0xffffffff;

  bool in_use() const { return key.qp != FlowKey::kNoQp; }
  bool paired() const { return peer != kNoSlot; }
  bool has_requested() const { return requester != RequesterState::kIdle; }
  bool has_responded() const { return responder != ResponderState::kIdle; }
  bool has_answered_reads() const { return responder >= ResponderState::kBetweenReads; }
  PsnRange outstanding() const { return {wire::psn_before(unacked_psn, next_psn) ? unacked_psn : next_psn, next_psn}; }

  FlowKey key;
  Slot peer = kNoSlot;
  Slot connection_slot = kNoSlot;  // Its own or its peer's, whichever is older.
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;

  // The second cache line: all that an ACK or the sweep needs of a requester.
  Nanos last_time = 0;
  Nanos review_at = 0;
  Nanos request_time = kNever;
  std::uint64_t payload_bytes = 0;
  std::uint32_t next_psn = 0;  // Past the highest so far.
  std::uint32_t unacked_psn = 0;
  std::uint32_t timed_psn = 0;
  std::uint32_t timed_since = 0;  // On a clock of 32 bits.
  std::uint32_t message_bytes = 0;
  std::uint32_t last_message_bytes = kSizeUnknown;
  std::uint16_t messages = 0;  // Not yet in FlowCounts.
  Marking marking;
  std::uint16_t largest_payload = 0;
  RequesterState requester : 3 = RequesterState::kIdle;
  bool predictable : 1 = false;    // A SEND or WRITE with next_psn needs no second look.
  bool timing : 1 = false;         // The answer to timed_psn is being timed.
  bool awaits_answer : 1 = false;  // Its last request called for one.
  bool asks_for_acks : 1 = false;  // It has been seen to set AckReq.
  bool told_quiet : 1 = false;     // Since its last request.
  bool recovering : 1 = false;     // It has holes, or waits after a NAK or a timeout, so every answer matters.
  bool mtu_examined : 1 = false;   // A packet that does not end its message has been seen.
  bool has_good_icrc : 1 = false;  // Some of its ICRCs are good.
  bool congested : 1 = false;      // Its rate is being measured, packet by packet.
  bool needs_review : 1 = false;   // Even if no packet comes.

  // The third: only responses, and messages of a new size, come here.
  Nanos response_time = kNever;
  Latency latency;                // Of its answers.
  std::uint32_t latency_log = 0;  // The sum of their log2 since the last review. One slow answer hardly moves it.
  std::uint32_t quickest_answer = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t response_psn = 0;
  std::uint32_t next_response = 0;  // Past the highest READ response so far.
  std::uint32_t response_bytes = 0;
  std::uint32_t smallest_message = kSizeUnknown;
  std::uint32_t largest_message = 0;
  std::uint8_t syndrome = 0;
  ResponderState responder = ResponderState::kIdle;
};
static_assert(sizeof(Flow) == 192 && offsetof(Flow, last_time) == 64 && offsetof(Flow, response_time) == 128);

// What the capture does to packets whose headers do not tell a copy from a retransmission.
struct Mirror {
  Nanos lag = 0;               // Of the last copy.
  std::uint8_t sightings = 1;  // Of each transmission.
};

// What all flows from one address to another have in common.
struct HostPair {
  wire::Address src;
  wire::Address dst;
  Ptr<HostPair> reverse;
  std::uint64_t id = 0;
  std::uint32_t index = 0;  // Below twice the table's capacity, and reused.
  std::uint32_t flows = 0;
  std::uint32_t next_in_bucket = 0;
  Slot newest_flow = kNoSlot;
  Slot newest_unpaired = kNoSlot;  // Of those that have sent requests.
  std::uint32_t unpaired = 0;
  // These are up to each flow's last review.
  std::uint64_t packets = 0;
  Latency latency;  // Of its answers.
  std::uint64_t latency_log = 0;

  Mirror mirror;
  Nanos first_time = kNever;         // Of a packet either way.
  Nanos stray_answer_time = kNever;  // From a flow that is not paired.
  Nanos rewind_time = kNever;
  Nanos mark_time = kNever;
  Nanos cnp_time = kNever;
  Nanos arrival_loss_time = kNever;  // A packet was lost before the point of capture.
  std::uint64_t bulk_dscps = 0;      // A bit for each.

  std::uint32_t sending_qps = 0;
  std::uint32_t qps_on_first_port = 0;
  std::uint16_t first_port = 0;
  bool ports_name_qps = false;  // The UDP source port has been seen to derive from the two QP numbers.
  bool sprays = false;          // A flow uses several UDP source ports, so they say nothing of QPs.
  bool has_tenants = false;     // One QP number is in use in several VLANs or VNIs.
  bool has_copies = false;      // The capture shows some of its packets twice.
  bool answers_itself = false;  // Requests and their answers both carry these addresses.
};

// Neighbours in a list of flows.
struct Links {
  Slot previous = kNoSlot;
  Slot next = kNoSlot;
  bool listed = false;
};

// Each is counted on the flow whose packet it is, but for `cnp_charged`.
struct FlowCounts {
  std::uint64_t messages = 0;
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

// What the CM's REQ and REP told this flow's sender to do.
struct CmSettings {
  Service service;
  std::uint32_t handshake = 0;   // See Tag::handshake.
  std::uint8_t ack_timeout = 0;  // An exponent. With 0 there is no timer, or the field was cut off.
  std::uint8_t retries = 0;
  std::uint8_t rnr_retries = 0;  // 7 never runs out.
  bool is_client = false;
};

struct FlowColdState {
  // The payloads at which a path may fail: a 1,024-byte packet, and one too long for plain Ethernet.
  static constexpr std::array<std::uint16_t, 2> kSizeSteps{1024, 1441};
  // Where the flow first sent a packet of such a size.
  struct SizeStep {
    std::uint32_t psn = 0;
    std::uint16_t largest_before = 0;
    bool reached = false;
  };
  struct RateMark {
    Nanos time = 0;
    std::uint64_t bytes = 0;
  };

  bool went_back_since(Nanos time) const { return recovery && recovery->rewind_time >= time; }
  bool is_before_start(std::uint32_t psn) const { return !past_start && wire::psn_before(psn, first_psn); }

  std::uint64_t id = 0;
  Nanos first_time = 0;
  Nanos uncaptured_time = kNever;  // When some of its packets were last found to be missed by the capture.
  Ptr<HostPair> hosts;
  FlowCounts counts;
  RateMark older_mark;
  RateMark newer_mark;
  std::uint64_t reviewed_packets = 0;
  std::uint64_t reviewed_answers = 0;
  Nanos reviewed_latency = 0;
  std::uint64_t unjudged_packets = 0;  // What it has put into the port's count for `not_judged`.
  std::uint64_t class_frame = 0;       // Where `marking` was settled; until then, its first request.

  Ptr<Holes> request_holes;
  Ptr<Holes> response_holes;
  Ptr<Reads> reads;
  Ptr<Recovery> recovery;
  Ptr<Congestion> congestion;
  Ptr<BadIcrcs> bad_icrcs;
  std::optional<CmSettings> cm;

  std::uint32_t first_psn = 0;
  PsnRange responses_skipped;  // By the latest round of repeated READ responses.
  std::array<SizeStep, kSizeSteps.size()> size_steps;

  Links in_hosts;
  Links unpaired_by_port;
  Links unpaired_in_hosts;
  std::uint32_t pairing_attempts = 0;
  std::uint32_t earlier_answer = kNoPsn;  // One that fitted no request when it came.
  Slot likeliest_peer = kNoSlot;          // What its last answer fitted best, though not beyond doubt.

  std::uint32_t source_qp = FlowKey::kNoQp;  // On UD and DC, whose packets name it.
  std::uint32_t dest_qp = FlowKey::kNoQp;
  std::optional<std::uint32_t> vni;
  std::optional<std::uint16_t> vlan_tci;
  std::uint32_t bulk_bytes = 0;  // Sent with `next_marking`, which is not yet the flow's.
  Marking next_marking;
  std::uint16_t mtu = 0;      // Of the connection.
  std::uint16_t own_mtu = 0;  // As its own packets show it.
  std::uint16_t udp_port = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
  wire::Transport transport = wire::Transport::kRc;
  wire::Encap encap = wire::Encap::kRoceV2;
  wire::Direction direction = wire::Direction::kUnknown;
  PairedBy paired_by = PairedBy::kNone;
  ConnectionState state = ConnectionState::kOpen;
  std::optional<NotJudged> not_judged;
  std::uint8_t unasked_repeats = 0;  // In a row, and each in its turn.
  bool began_with_answer = false;
  bool last_nak_was_rnr = false;
  bool repeating_responses = false;
  bool past_start = false;    // It is so far beyond first_psn that the two cannot be compared.
  bool port_counted = false;  // In HostPair::sending_qps.
};

// Transports whose two directions make a connection.
constexpr bool is_connected(wire::Transport transport) {
  return transport == wire::Transport::kRc || transport == wire::Transport::kUc || transport == wire::Transport::kXrc;
}

}  // namespace rocesniff::analysis
