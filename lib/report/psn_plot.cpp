#include "rocesniff/report/psn_plot.h"

#include <algorithm>

#include "rocesniff/wire/aeth.h"
#include "rocesniff/wire/opcode.h"
#include "rocesniff/wire/psn.h"

namespace rocesniff::report {
namespace {

using MarkKind = PsnMark::Kind;

MarkKind kind_of_response(const wire::Packet& packet) {
  if (packet.has(wire::Packet::kHasAeth) && !wire::is_ack(packet.syndrome)) {
    return wire::is_rnr_nak(packet.syndrome) ? MarkKind::kRnrNak : MarkKind::kNak;
  }
  return wire::opcode_info(packet.opcode).operation == wire::Operation::kAck ? MarkKind::kAck : MarkKind::kResponse;
}

bool shows_trouble(const PsnPoint& point) {
  return point.kind == MarkKind::kResent || point.kind == MarkKind::kNak || point.kind == MarkKind::kRnrNak;
}

// A long silence after the first sign of trouble would squeeze all the rest into a corner.
std::vector<PsnPoint> until_silence(const std::deque<PsnPoint>& points) {
  const auto long_gap = [start = points.front().time](const PsnPoint& a, const PsnPoint& b) {
    return (b.time - a.time) / 4 > a.time - start;
  };
  const auto last =
      std::adjacent_find(std::find_if(points.begin(), points.end(), shows_trouble), points.end(), long_gap);
  return {points.begin(), last == points.end() ? last : std::next(last)};
}

}  // namespace

std::optional<PsnMark> PsnMark::of(const wire::Frame& frame, const wire::Packet& packet, std::uint64_t frame_number) {
  if (packet.kind != wire::FrameKind::kPacket || packet.has(wire::Packet::kMad)) return std::nullopt;
  const wire::OpcodeInfo& opcode = wire::opcode_info(packet.opcode);
  if (!opcode.is_request() && !opcode.is_response()) return std::nullopt;
  const Kind kind = opcode.is_request() ? Kind::kRequest : kind_of_response(packet);
  return PsnMark{packet.src, packet.dst, frame.time, frame_number, packet.dest_qp, packet.psn, kind};
}

void PsnPlotter::Sample::add(const PsnPoint& point) {
  last = point;
  if (seen++ % stride != 0) return;
  points.push_back(point);
  last.reset();
  if (points.size() < kMostPointsOfAKind) return;
  last = point;
  for (std::size_t i = 0; i < kMostPointsOfAKind / 2; ++i) points[i] = points[2 * i];
  points.resize(kMostPointsOfAKind / 2);
  stride *= 2;
}

void PsnPlotter::Sequence::add(const PsnMark& mark) {
  const std::int64_t near = previous.value_or(mark.psn);
  PsnPoint point{mark.time, near + wire::psn_diff(mark.psn, static_cast<std::uint32_t>(near)), mark.frame, mark.kind};
  previous = point.psn;
  ++packets;
  if (mark.kind == MarkKind::kRequest || mark.kind == MarkKind::kResponse) {
    std::optional<std::int64_t>& highest = mark.kind == MarkKind::kRequest ? highest_request : highest_response;
    if (highest && point.psn <= *highest) point.kind = MarkKind::kResent;
    highest = std::max(point.psn, highest.value_or(point.psn));
  }
  samples.at(static_cast<std::size_t>(point.kind)).add(point);

  troubled |= shows_trouble(point);
  if (!troubled && close_up.size() == kCloseUpPoints / 4) close_up.pop_front();
  if (close_up.size() < kCloseUpPoints) close_up.push_back(point);
}

PsnPlot PsnPlotter::Sequence::plot() const {
  PsnPlot plot{connection, from_a, packets};
  for (const Sample& sample : samples) {
    plot.whole.insert(plot.whole.end(), sample.points.begin(), sample.points.end());
    if (sample.last) plot.whole.push_back(*sample.last);
  }
  if (troubled) plot.close_up = until_silence(close_up);
  if (plot.close_up.size() > packets / 2) plot.close_up.clear();
  return plot;
}

PsnPlotter::PsnPlotter(std::span<const analysis::Connection> connections, std::span<const std::size_t> places) {
  for (const std::size_t place : places) {
    const analysis::Connection& c = connections[place];
    const std::size_t of_a = sequences_.size();
    const std::size_t of_b = of_a + 1;
    sequences_.push_back({.connection = place, .from_a = true});
    sequences_.push_back({.connection = place, .from_a = false});
    if (c.b.qp) flows_.insert({{*c.b.qp, c.a.address, c.b.address}, {c.first_time, c.last_time, of_a, of_b}});
    if (c.a.qp) flows_.insert({{*c.a.qp, c.b.address, c.a.address}, {c.first_time, c.last_time, of_b, of_a}});
  }
}

void PsnPlotter::add(const PsnMark& mark) {
  constexpr Nanos kClockSteps = kMillisecond;  // Timestamps step back a little in real captures.
  const auto [first, end] = flows_.equal_range({mark.dest_qp, mark.src, mark.dst});
  for (auto entry = first; entry != end; ++entry) {
    const Flow& flow = entry->second;
    if (mark.time < flow.first_time - kClockSteps || mark.time > flow.last_time + kClockSteps) continue;
    sequences_[mark.kind == MarkKind::kRequest ? flow.requests : flow.answers].add(mark);
  }
}

// Of the two ends, those that show trouble, or else the busier.
std::vector<PsnPlot> PsnPlotter::plots() const {
  std::vector<PsnPlot> plots;
  for (std::size_t i = 0; i < sequences_.size(); i += 2) {
    const Sequence& a = sequences_[i];
    const Sequence& b = sequences_[i + 1];
    if (a.troubled) plots.push_back(a.plot());
    if (b.troubled) plots.push_back(b.plot());
    if (!a.troubled && !b.troubled && a.packets + b.packets > 0)
      plots.push_back((a.packets >= b.packets ? a : b).plot());
  }
  return plots;
}

}  // namespace rocesniff::report
