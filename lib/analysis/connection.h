#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "rocesniff/base/time.h"
#include "rocesniff/wire/address.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

struct Endpoint {
  wire::Address address;
  std::optional<std::uint32_t> qp;  // A BTH names only the destination's, so the other is unknown until paired.

  friend bool operator==(const Endpoint&, const Endpoint&) = default;
};

enum class PairedBy : std::uint8_t { kNone, kAcks, kUdpPort, kHost, kCm };  // Weakest evidence first.
enum class ConnectionState : std::uint8_t { kOpen, kStalled, kFailed, kClosed, kEvicted };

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

struct Latency {
  std::uint64_t samples = 0;
  Nanos sum = 0;
  Nanos max = 0;

  void add(Nanos duration) {
    ++samples;
    sum += duration;
    max = std::max(max, duration);
  }
  Nanos mean() const { return samples == 0 ? 0 : sum / static_cast<Nanos>(samples); }
};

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
  Traffic a_to_b;
  Traffic b_to_a;

  // Both directions together: total(&Traffic::resent).
  template <typename T>
  T total(T Traffic::*field) const {
    return a_to_b.*field + b_to_a.*field;
  }
  // 0 for a healthy connection, and more the more it suffered.
  double trouble() const;
};

// The order in which to show connections: the most troubled, then the heaviest.
bool worse(const Connection& a, const Connection& b);

}  // namespace rocesniff::analysis
