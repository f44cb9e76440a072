#include "rocesniff/analysis/tally.h"

#include <algorithm>

#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/mad.h"

namespace rocesniff::analysis {
namespace {

void raise_peak(Peak& peak, const Peak& other) {
  peak = {std::max(peak.bytes, other.bytes), std::max(peak.ce, other.ce), std::max(peak.cnp, other.cnp)};
}

}  // namespace

void Tally::add_other(const wire::Packet& packet) {
  ++(packet.kind == wire::FrameKind::kMalformed ? malformed_ : non_rdma_);
  if (packet.kind != wire::FrameKind::kPause) return;
  for (std::size_t priority = 0; priority < pause_frames_.size(); ++priority) {
    pause_frames_[priority] += packet.pause_priorities >> priority & 1;
  }
}

void Tally::add_signals(const wire::Frame& frame, const wire::Packet& packet) {
  if (packet.has(wire::Packet::kCnp)) {
    ++millisecond_.cnp;
    ++cnp_[static_cast<std::size_t>(packet.direction)];
  }
  if (!packet.has(wire::Packet::kMad)) return;
  if (const auto header = wire::parse_mad_header(wire::payload_bytes(frame, packet))) {
    for (MadCount& known : mads_) {
      if (known.management_class != header->mgmt_class || known.method != header->method) continue;
      ++known.count;
      return;
    }
    if (mads_.size() < Totals::kMostMadCounts) return mads_.push_back({header->mgmt_class, header->method, 1});
  }
  ++other_mads_;
}

void Tally::start_millisecond(Nanos time) {
  const Nanos start = round_down(millisecond_end_ - 1, kPeriod);
  Period& period = periods_[static_cast<std::uint64_t>(start / kPeriod) % kPeriods];
  if (period.start != start) period = {.start = start};
  raise_peak(period.peak, millisecond_);
  raise_peak(peak_, millisecond_);
  millisecond_ = {};
  millisecond_end_ = round_down(time, kMillisecond) + kMillisecond;
}

void Tally::write_to(Totals& totals, Nanos now) const {
  totals.bytes = 0;
  totals.packets_by_direction = {};
  totals.icrc = {};
  totals.ecn = {};
  for (std::size_t direction = 0; direction < by_verdict_.size(); ++direction) {
    for (std::size_t opcode = 0; opcode < by_opcode_.size(); ++opcode) {
      const Volume& volume = by_opcode_[opcode][direction];
      totals.packets_by_opcode[opcode][direction] = volume.packets;
      totals.bytes_by_opcode[opcode][direction] = volume.bytes;
      totals.packets_by_direction[direction] += volume.packets;
      totals.bytes += volume.bytes;
    }
    for (std::size_t result = 0; result < totals.icrc.size(); ++result) {
      totals.icrc[result][direction] += by_verdict_[direction][result][kRepeatedMark];
      for (std::size_t codepoint = 0; codepoint < totals.ecn.size(); ++codepoint) {
        totals.icrc[result][direction] += by_verdict_[direction][result][codepoint];
        totals.ecn[codepoint][direction] += by_verdict_[direction][result][codepoint];
      }
    }
  }
  totals.packets = sum(totals.packets_by_direction);
  totals.non_rdma = non_rdma_;
  totals.malformed = malformed_;
  totals.cnp = cnp_;
  totals.mads = mads_;
  totals.other_mads = other_mads_;
  totals.pause_frames = pause_frames_;

  totals.peak = peak_;
  raise_peak(totals.peak, millisecond_);
  totals.recent_peak = elapsed(millisecond_end_, now) <= kMinute ? millisecond_ : Peak{};
  for (const Period& period : periods_) {
    if (elapsed(period.start + kPeriod, now) <= kMinute) raise_peak(totals.recent_peak, period.peak);
  }
}

}  // namespace rocesniff::analysis
