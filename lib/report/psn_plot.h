#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::report {

// What a plot needs of one packet.
struct PsnMark {
  enum class Kind : std::uint8_t { kRequest, kResent, kAck, kResponse, kNak, kRnrNak };
  static constexpr std::size_t kKinds = 6;

  wire::Address src;
  wire::Address dst;
  Nanos time = 0;
  std::uint64_t frame = 0;
  std::uint32_t dest_qp = 0;
  std::uint32_t psn = 0;
  Kind kind = Kind::kRequest;

  // Nothing for a packet whose PSN means nothing, such as a CNP.
  static std::optional<PsnMark> of(const wire::Frame& frame, const wire::Packet& packet, std::uint64_t frame_number);
};

struct PsnPoint {
  Nanos time = 0;
  std::int64_t psn = 0;  // Runs on through a wrap.
  std::uint64_t frame = 0;
  PsnMark::Kind kind = PsnMark::Kind::kRequest;
};

// The requests of one end of a connection, and their answers.
struct PsnPlot {
  std::size_t connection = 0;  // Its place in the list.
  bool from_a = true;
  std::uint64_t packets = 0;
  std::vector<PsnPoint> whole;     // An even sample of each kind of mark, if there are too many.
  std::vector<PsnPoint> close_up;  // Every packet around the first NAK or resend; empty if it would add little.
};

// Draws a bounded number of points from any number of packets.
class PsnPlotter {
 public:
  static constexpr std::size_t kMostConnections = 12;
  static constexpr std::size_t kMostPointsOfAKind = 1024;
  static constexpr std::size_t kCloseUpPoints = 160;

  // Plots the connections at these places in the list.
  PsnPlotter(std::span<const analysis::Connection> connections, std::span<const std::size_t> places);

  void add(const PsnMark& mark);
  std::vector<PsnPlot> plots() const;

 private:
  // Keeps every `stride`th point, and the last.
  struct Sample {
    std::vector<PsnPoint> points;
    std::optional<PsnPoint> last;
    std::uint64_t seen = 0;
    std::uint64_t stride = 1;

    void add(const PsnPoint& point);
  };

  // Each end of a connection numbers its own requests.
  struct Sequence {
    std::size_t connection = 0;
    bool from_a = true;
    std::uint64_t packets = 0;
    std::optional<std::int64_t> previous;
    std::optional<std::int64_t> highest_request;
    std::optional<std::int64_t> highest_response;
    std::array<Sample, PsnMark::kKinds> samples;
    std::deque<PsnPoint> close_up;
    bool troubled = false;

    void add(const PsnMark& mark);
    PsnPlot plot() const;
  };

  struct Flow {
    Nanos first_time = 0;  // A QP number may serve another connection before or after.
    Nanos last_time = 0;
    std::size_t requests = 0;  // Places in sequences_.
    std::size_t answers = 0;
  };

  std::vector<Sequence> sequences_;  // Two for each connection.
  std::multimap<std::tuple<std::uint32_t, wire::Address, wire::Address>, Flow> flows_;
};

}  // namespace rocesniff::report
