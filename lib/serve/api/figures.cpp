#include "rocesniff/serve/api/figures.h"

#include <algorithm>

namespace rocesniff::serve {

using analysis::Connection;
using analysis::ConnectionState;
using analysis::Traffic;

std::string_view name(Health health) {
  constexpr std::string_view kNames[] = {"closed", "ok",     "partly seen", "not judged", "not seen",
                                         "marked", "errors", "link down",   "stalled",    "failed"};
  return kNames[static_cast<std::size_t>(health)];
}

Health health_of(const Connection& connection, const pipeline::PortStatus& port) {
  using pipeline::PortState;
  if (connection.state == ConnectionState::kFailed) return Health::kFailed;
  if (connection.state == ConnectionState::kStalled) return Health::kStalled;
  if (connection.state == ConnectionState::kClosed) return Health::kClosed;
  if (port.capture.state == PortState::kLinkDown) return Health::kLinkDown;
  for (const auto field : {&Traffic::resent, &Traffic::seq_naks, &Traffic::rnr_naks, &Traffic::fatal_naks,
                           &Traffic::timeouts, &Traffic::icrc_errors}) {
    if (connection.total(field) > 0) return Health::kErrors;
  }
  if (connection.total(&Traffic::ce) + connection.total(&Traffic::cnp) > 0) return Health::kMarked;
  if (connection.trouble() > 0) return Health::kErrors;
  if (!port.capture.up() && port.capture.state != PortState::kEnded) return Health::kNotSeen;
  if (connection.not_judged) return Health::kNotJudged;
  using Reason = analysis::Verdict::Reason;
  const bool missed = port.verdict.has(Reason::kMissed) || port.verdict.has(Reason::kNotCapturing);
  return missed && port.verdict.incomplete() ? Health::kPartlySeen : Health::kOk;
}

Figures Figures::of(const Connection& connection, const pipeline::PortStatus& port) {
  const analysis::Latency& there = connection.a_to_b.ack_latency;
  const analysis::Latency& back = connection.b_to_a.ack_latency;
  constexpr double kTroubleOfLinkDown = 1e6;  // As for a connection that has stalled.
  const Health health = health_of(connection, port);
  return {.connections = 1,
          .bytes_per_second = connection.total(&Traffic::bytes_per_second),
          .bytes = connection.total(&Traffic::bytes),
          .packets = connection.total(&Traffic::packets),
          .ce = connection.total(&Traffic::ce),
          .cnp = connection.total(&Traffic::cnp),
          .resent = connection.total(&Traffic::resent),
          .naks = connection.total(&Traffic::seq_naks) + connection.total(&Traffic::rnr_naks) +
                  connection.total(&Traffic::fatal_naks),
          .latency = {.samples = there.samples + back.samples, .sum = there.sum + back.sum},
          .trouble = connection.trouble() + (health == Health::kLinkDown ? kTroubleOfLinkDown : 0),
          .health = health,
          .partial = port.partial};
}

Figures& Figures::operator+=(const Figures& other) {
  for (const auto field : {&Figures::connections, &Figures::bytes, &Figures::packets, &Figures::ce, &Figures::cnp,
                           &Figures::resent, &Figures::naks}) {
    this->*field += other.*field;
  }
  bytes_per_second += other.bytes_per_second;
  latency.samples += other.latency.samples;
  latency.sum += other.latency.sum;
  trouble += other.trouble;
  health = std::max(health, other.health);
  partial |= other.partial;
  return *this;
}

void RateShares::count(const Connection& connection) {
  for (const Traffic* way : {&connection.a_to_b, &connection.b_to_a}) {
    seen_[static_cast<std::size_t>(way->direction)] += way->bytes_per_second;
  }
}

void RateShares::scale(Figures& figures, const pipeline::PortStatus& port) const {
  figures.bytes_per_second *= factor(port, wire::Direction::kUnknown);
}

void RateShares::scale(Connection& connection, const pipeline::PortStatus& port) const {
  for (Traffic* way : {&connection.a_to_b, &connection.b_to_a}) way->bytes_per_second *= factor(port, way->direction);
}

// A file runs on its own clock, so its connections keep their own rates.
double RateShares::factor(const pipeline::PortStatus& port, wire::Direction way) const {
  if (!port.capture.live || !port.carried.measured) return 1;
  constexpr auto kUnknown = static_cast<std::size_t>(wire::Direction::kUnknown);
  const auto index = static_cast<std::size_t>(way);
  const bool by_direction = index != kUnknown && seen_[kUnknown] == 0;
  const double seen = by_direction ? seen_[index] : seen_[0] + seen_[1] + seen_[2];
  const pipeline::Measure& bytes = port.carried.bytes;
  return seen > 0 ? (by_direction ? bytes.per_second[index] : bytes.rate()) / seen : 1;
}

}  // namespace rocesniff::serve
