#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "rocesniff/base/durations.h"
#include "rocesniff/base/time.h"
#include "rocesniff/storage/summary.h"
#include "rocesniff/wire/address.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

using rocesniff::Histogram;
using rocesniff::Latency;

constexpr wire::Direction opposite(wire::Direction direction) {
  using enum wire::Direction;
  return direction == kRx ? kTx : direction == kTx ? kRx : kUnknown;
}

struct Endpoint {
  wire::Address address;
  std::optional<std::uint32_t> qp;  // A BTH names only the destination's, so the other is unknown until paired.

  friend bool operator==(const Endpoint&, const Endpoint&) = default;
};

enum class PairedBy : std::uint8_t { kNone, kAcks, kUdpPort, kHost, kHeader, kCm };  // Weakest evidence first.
enum class ConnectionState : std::uint8_t { kOpen, kStalled, kFailed, kClosed, kEvicted };

// Where packets were lost, seen from the point of capture.
enum class Where : std::uint8_t { kUnknown, kBeforeCapture, kAfterCapture };

// Why packets that were seen could not be judged.
enum class NotJudged : std::uint8_t {
  kUnknownTransport,  // Its rules are not known: vendors' opcodes, and RD.
  kOneDirection,      // Requests that ask for an answer, or the answers, with nothing seen the other way.
  kSameAddresses,     // Requests and their answers carry the same source and destination, as old ibdump writes them.
};
inline constexpr std::size_t kNotJudgedCount = 3;

std::string_view name(NotJudged reason);
std::string_view name(PairedBy paired_by);
std::string_view name(ConnectionState state);

// One direction of a connection. The NAKs, CNPs and latency are those that its own packets met with.
struct Traffic {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;          // Whole frames.
  std::uint64_t payload_bytes = 0;  // Each PSN once.
  std::uint64_t messages = 0;       // A READ counts where its data flows.
  std::uint64_t resent = 0;
  std::uint64_t seq_naks = 0;
  std::uint64_t rnr_naks = 0;
  std::uint64_t fatal_naks = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t cnp = 0;
  std::uint64_t ce = 0;
  std::uint64_t icrc_errors = 0;
  std::uint64_t reordered = 0;
  std::uint64_t uncaptured = 0;  // PSNs that the network delivered and the capture missed.
  std::uint64_t duplicates = 0;  // Copies that a mirror delivered twice.
  std::uint32_t smallest_message = 0;
  std::uint32_t largest_message = 0;
  Nanos stalled = 0;
  Latency ack_latency;
  Latency ce_to_cnp;
  double bytes_per_second = 0;        // Over the last second or two.
  double rate_before_congestion = 0;  // Bytes a second; both are 0 unless it met congestion.
  double rate_in_congestion = 0;
  wire::Direction direction = wire::Direction::kUnknown;
  wire::Encap encap = wire::Encap::kRoceV2;
  std::uint16_t udp_source_port = 0;
  std::uint8_t traffic_class = 0;  // DSCP and ECN of its data.
  std::optional<std::uint16_t> vlan_tci;
};

struct Service {
  std::uint16_t port = 0;  // 0 if the service ID holds none.
  std::string_view name;   // Empty if it is not a well-known one.
};

// Two paired flows, or one whose way back is not known. `a` connected, or else sent the first request.
struct Connection {
  std::uint64_t id = 0;  // Never reused on its port. When two flows are paired, the older one's id stays.
  Endpoint a;
  Endpoint b;
  std::string_view transport;  // "RC", "UC", "UD", "XRC", ...
  PairedBy paired_by = PairedBy::kNone;
  ConnectionState state = ConnectionState::kOpen;
  std::optional<Service> service;
  std::uint32_t mtu = 0;  // 0 until a packet shows it.
  Nanos first_time = 0;   // System time.
  Nanos last_time = 0;
  Nanos last_ack_time = 0;  // Of the last ACK or response, either way; 0 if there was none.
  std::optional<NotJudged> not_judged;
  std::optional<storage::ConnectionSummary> storage;
  Traffic a_to_b;
  Traffic b_to_a;
  std::optional<std::uint32_t> vni;  // Of the VXLAN or GENEVE network that it ran in.
  std::uint32_t handshake = 0;       // Tag::handshake of its set-up; 0 if that was not seen.

  // Both directions together: total(&Traffic::resent).
  template <typename T>
  T total(T Traffic::*field) const {
    return a_to_b.*field + b_to_a.*field;
  }
  // 0 for a healthy connection, and more the more it suffered.
  double trouble() const;
};

struct ConnectionRef {
  std::uint64_t id = 0;    // Connection::id; 0 if the set-up failed, so that there is no connection.
  std::uint32_t slot = 0;  // Tag::slot of its packets, while it is tracked.
  Endpoint a;
  Endpoint b;
  std::uint32_t handshake = 0;  // Tag::handshake of its set-up; 0 if that was not seen.
};

// What the tracker made of one frame.
struct Tag {
  static constexpr std::uint32_t kNoSlot = 0xffffffff;

  static constexpr std::uint8_t kNotable = 1 << 0;    // A MAD, a NAK or a bad ICRC.
  static constexpr std::uint8_t kResent = 1 << 1;     // Its PSN was seen before.
  static constexpr std::uint8_t kFirst = 1 << 2;      // Its slot has just been given to a new connection.
  static constexpr std::uint8_t kHandshake = 1 << 3;  // A CM message; `slot` is its connection's, if that is known.

  // Its connection's place in the table: dense, below the flow limit, and reused once the connection is forgotten.
  // Each direction has its own until they are paired; from then on both have the older one's.
  std::uint32_t slot = kNoSlot;
  std::uint8_t flags = 0;
  // The same on every CM message of one connection, from the REQ to the DREP; otherwise 0. The numbers wrap.
  static constexpr std::uint32_t kMostHandshakes = 0xffffff;
  std::uint32_t handshake : 24 = 0;

  // 0, or a name for what it has in common with others: RoCEv2 frames of one shape are equally long, and equal up to
  // their PSN but for IPv4's ID and checksum. The shapes in use at one time differ modulo kShapes.
  static constexpr std::uint32_t kShapes = 16'384;
  std::uint32_t shape = 0;
  std::uint8_t bth_offset = 0;  // If it has a shape.
  // It is plain data, in order and cut within its payload, and its Packet was not filled in.
  bool undecoded = false;
  std::uint8_t payload_offset = 0;  // If so.

  bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
};

// A connection that has fallen silent while a request waits for its answer. It may be nothing, or the start of a stall.
struct QuietConnection {
  ConnectionRef connection;
  Nanos last_time = 0;  // Of its last request, in system time.
};

// A connected QP of this host, as RDMA netlink gives it.
struct HostQp {
  std::uint32_t local_qp = 0;
  std::uint32_t remote_qp = 0;
  std::string_view storage_protocol;  // Of the kernel module that owns it.
};

// The order in which to show connections: the most troubled, then the heaviest.
bool worse(const Connection& a, const Connection& b);
void sort_worst_first(std::vector<Connection>& connections);

}  // namespace rocesniff::analysis
