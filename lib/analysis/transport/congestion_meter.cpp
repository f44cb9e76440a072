#include "rocesniff/analysis/transport/congestion_meter.h"

namespace rocesniff::analysis {
namespace {

// Fewer packets than this tell nothing of a rate.
constexpr std::uint64_t kLeastPacketsForRate = 16;
// DCQCN has won its rate back long before. Signals further apart belong to different spells of congestion.
constexpr Nanos kSpellGap = kSecond;
// How long a slow flow is given to show its rate.
constexpr Nanos kLongestWindow = 4 * kSecond;
// A wait of so many usual gaps before a message is the application's, not the network's.
constexpr Nanos kIdleGaps = 32;

// The lower of the rates up to the last signal and up to now, since a sender stays slow for a while after it.
double rate_in(const Congestion::Window& window) {
  double rate = 0;
  for (const Throughput& part : {window.to_last_signal, window.all}) {
    if (part.packets >= kLeastPacketsForRate && part.time > 0)
      rate = rate == 0 ? part.rate() : std::min(rate, part.rate());
  }
  return rate;
}

}  // namespace

void CongestionMeter::on_mark(const wire::Packet& packet) {
  ++cold().counts.ce;
  cold().hosts->mark_time = now();
  // Nothing can slow these down, so their marks call for no answer.
  if (packet.has(wire::Packet::kCnp | wire::Packet::kMad) ||
      wire::opcode_info(packet.opcode).operation == wire::Operation::kAck) {
    return;
  }
  Congestion& congestion = on_signal();
  ++congestion.window.marks;
  // A card answers a mark at once or not at all.
  if (elapsed(congestion.unanswered_mark, now()) > kShortReview) congestion.unanswered_mark = now();
}

void CongestionMeter::on_cnp() {
  ++cold().counts.cnp;
  cold().hosts->cnp_time = now();
  CongestionMeter slowed(port_, flow_.paired() ? flow_.peer : slot_);
  if (!flow_.paired()) port_.flows.congestion.ensure(cold().congestion).window.own_cnps = true;
  Congestion& congestion = slowed.on_signal();
  ++slowed.cold().counts.cnp_charged;

  const Nanos delay = elapsed(std::exchange(congestion.unanswered_mark, kNever), now());
  if (delay > kShortReview || !flow_.paired()) return;
  congestion.ce_to_cnp.add(delay);
  port_.counts.ce_to_cnp.add(delay);
}

Congestion& CongestionMeter::on_signal() {
  Congestion& congestion = port_.flows.congestion.ensure(cold().congestion);
  Congestion::Window& window = congestion.window;
  if (elapsed(congestion.signal_time, now()) > kSpellGap) {
    congestion.rate_before = congestion.lowest_rate = 0;
    congestion.unanswered_mark = kNever;
    take_baseline(flow_.last_time, false);
  }
  if (window.signals.count == 0) review_soon();
  if (window.signals.count < 3) emit(&Listener::on_congestion_signal, window.signals.count);
  flow_.congested = true;
  congestion.signal_time = now();
  window.signals.add(timeline());
  // Waits that go on drawing signals are the card's pacing after all.
  if (window.sparse.packets >= 3) window.all.add(std::exchange(window.sparse, {}));
  window.to_last_signal = window.all;
  return congestion;
}

// The rate before the congestion, or for a flow that meets it at once, the rate of its first packets. A few packets
// are a fair sample only if they are whole messages with the wait after each, so `until` is then the start of another.
bool CongestionMeter::take_baseline(Nanos until, bool whole_messages) {
  const FlowColdState::RateMark& mark = cold().older_mark;
  const Nanos span = elapsed(mark.time, until);
  if (flow_.bytes == mark.bytes || span == 0) return false;
  const auto bytes = static_cast<double>(flow_.bytes - mark.bytes);
  const double packets = bytes / static_cast<double>(flow_.bytes) * static_cast<double>(flow_.packets);
  if (packets < kLeastPacketsForRate * (whole_messages ? 1 : 4)) return false;

  Congestion& congestion = *cold().congestion;
  congestion.rate_before = bytes / to_seconds(span);
  congestion.surely_before = congestion.rate_before * packets / (packets + kLeastPacketsForRate / 2.0);
  congestion.usual_gap = static_cast<Nanos>(static_cast<double>(span) / packets);
  congestion.window.all = congestion.window.to_last_signal = congestion.window.sparse = {};
  return true;
}

void CongestionMeter::measure(const wire::Frame& frame, const wire::Packet& packet) {
  Congestion& congestion = *cold().congestion;
  Congestion::Window& window = congestion.window;
  const wire::OpcodeInfo info = wire::opcode_info(packet.opcode);
  window.packets += info.operation != wire::Operation::kAck && info.operation != wire::Operation::kCnp;
  const std::uint64_t sent = 1 + packets_skipped(packet);
  window.gaps += sent > 1;
  if (congestion.rate_before == 0 && take_baseline(now(), info.starts_message())) return;
  // A pause of ours is nobody's.
  if (flow_.packets == 0 || flow_.last_time <= timeline().restart_time) return;

  const Nanos gap = elapsed(flow_.last_time, now());
  const Throughput step{frame.wire_length * sent, 1, gap};
  const auto usual = [&] {
    return std::max(congestion.usual_gap, window.all.time / std::max<Nanos>(static_cast<Nanos>(window.all.packets), 1));
  };
  if (!info.starts_message() || gap <= kIdleGaps * congestion.usual_gap || gap <= kIdleGaps * usual()) {
    window.all.add(step);
    window.sparse = {};
  } else if (usual() > 0 && packet.payload_length >= kLeastBulkPayload && sent == 1) {
    window.sparse.add(step);
  } else {
    window.sparse = {};
  }
}

void CongestionMeter::measure_run(std::uint64_t packets, std::uint64_t bytes, Nanos until, bool whole_messages) {
  Congestion& congestion = *cold().congestion;
  const Nanos time = elapsed(flow_.last_time, until);
  congestion.window.packets += packets;
  if (!whole_messages || time / static_cast<Nanos>(packets) <= kIdleGaps * congestion.usual_gap)
    congestion.window.all.add({bytes, packets, time});
}

// The packets that the capture lacks before this one were sent all the same.
std::uint64_t CongestionMeter::packets_skipped(const wire::Packet& packet) const {
  const wire::OpcodeInfo info = wire::opcode_info(packet.opcode);
  if (info.is_request()) return flow_.has_requested() ? std::max(wire::psn_diff(packet.psn, flow_.next_psn), 0) : 0;
  const bool in_read = info.operation == wire::Operation::kReadResponse && flow_.has_answered_reads() &&
                       (flow_.responder == ResponderState::kInRead || !info.starts_message());
  return in_read ? std::max(wire::psn_diff(packet.psn, flow_.next_response), 0) : 0;
}

void CongestionMeter::review(bool finishing) {
  if (!flow_.congested) return;
  Congestion& congestion = *cold().congestion;
  const Occurrences& signals = congestion.window.signals;
  if (!finishing && congestion.window.all.packets < kLeastPacketsForRate &&
      elapsed(signals.last_time, now()) < kSpellGap / 2 && elapsed(signals.first_time, now()) < kLongestWindow) {
    flow_.needs_review = true;
    return;
  }
  const Congestion::Window window = std::exchange(congestion.window, {});
  flow_.congested = false;

  // A CNP that is not paired names only the QP that must slow down, at its destination.
  const bool about_answered = window.own_cnps && window.marks == 0 && (!flow_.paired() || flow_.payload_bytes == 0);
  const double rate = about_answered || congestion.rate_before == 0 ? 0 : rate_in(window);
  if (rate > 0) congestion.lowest_rate = congestion.lowest_rate == 0 ? rate : std::min(congestion.lowest_rate, rate);
  port_.listeners.emit(&Listener::on_congestion, about_answered ? view().answered() : view(),
                       CongestionWindow{window, rate, congestion.rate_before, congestion.surely_before});
}

}  // namespace rocesniff::analysis
