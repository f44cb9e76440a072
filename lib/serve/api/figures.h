#pragma once

#include <array>
#include <string_view>

#include "rocesniff/pipeline/status.h"

namespace rocesniff::serve {

// A row's state in a word. A group takes the last of its members'.
enum class Health {
  kClosed,
  kOk,
  kPartlySeen,  // No fault in what was seen, but the port misses frames.
  kNotJudged,
  kNotSeen,  // The port is not being captured.
  kMarked,
  kErrors,
  kLinkDown,
  kStalled,
  kFailed,
};

std::string_view name(Health health);
Health health_of(const analysis::Connection& connection, const pipeline::PortStatus& port);

// What a table shows of a connection, or of a group of them.
struct Figures {
  std::uint64_t connections = 0;
  double bytes_per_second = 0;
  std::uint64_t bytes = 0;
  std::uint64_t packets = 0;
  std::uint64_t ce = 0;
  std::uint64_t cnp = 0;
  std::uint64_t resent = 0;
  std::uint64_t naks = 0;
  analysis::Latency latency;
  double trouble = 0;
  Health health = Health::kClosed;
  bool partial = false;

  static Figures of(const analysis::Connection& connection, const pipeline::PortStatus& port);
  Figures& operator+=(const Figures& other);
};

// Shares a port's throughput among its connections, in proportion to what was seen of each.
class RateShares {
 public:
  // For every connection of the port, before any is scaled.
  void count(const analysis::Connection& connection);

  void scale(Figures& figures, const pipeline::PortStatus& port) const;
  void scale(analysis::Connection& connection, const pipeline::PortStatus& port) const;

 private:
  double factor(const pipeline::PortStatus& port, wire::Direction way) const;

  std::array<double, 3> seen_{};  // Bytes a second, by wire::Direction.
};

}  // namespace rocesniff::serve
