#pragma once

#include <span>
#include <vector>

#include "rocesniff/analysis/prediction/header_predictor.h"
#include "rocesniff/analysis/tally.h"
#include "rocesniff/analysis/transport/connections.h"

namespace rocesniff::analysis {

// A port's open runs. A flow has at most one of data and one of ACKs, and lags behind them until it is told what they
// have gathered.
class Runs {
 public:
  using Entry = HeaderPredictor::Entry;

  Runs(Connections& connections, Tally& tally, const SourceClock& clock);

  // The packet has just been followed, and its flow has no run.
  void open(Entry& entry, const wire::Packet& packet) {
    entry.run = {.next_psn = wire::psn_add(packet.psn, 1), .first_psn = wire::psn_add(packet.psn, 1)};
    entry.tag.slot = flows_.flow(entry.slot).connection_slot;
    of_flow_[entry.slot] = &entry;
    list(entry);
  }
  // After an ACK that was timed. It lasts for a millisecond at most, so that the flow's latency is sampled again.
  void open_acks(Entry& entry, const wire::Packet& packet) {
    entry.acks = {.last_psn = packet.psn};
    acks_of_flow_[entry.slot] = &entry;
    list(entry);
  }

  // How many of the frames, one at least, lie in the same millisecond. Runs are counted between milliseconds, so that
  // peaks are exact and no flow lags by more.
  std::size_t begin_period(std::span<const wire::Frame> frames);

  // Before a packet of this flow that is in no run: brings up to date all that it needs, if it is an expected one.
  [[gnu::always_inline]] void prepare_for(Slot slot, const wire::Packet& packet) {
    const Flow& flow = flows_.flow(slot);
    if (acks_of_flow_[slot] != nullptr && wire::opcode_info(packet.opcode).is_response()) close_acks(slot);
    if (const Entry* own = of_flow_[slot]) {
      // An ACK is about the other direction, so its flow's own requests can run on.
      const bool apart = packet.opcode == wire::op::kAck && wire::opcode_info(own->packet.opcode).is_request() &&
                         !flow.congested && !packet.has(wire::Packet::kCongested);
      if (!apart) close(slot);
    }
    advance_peer_of(flow);
  }
  // Before a packet that may change its connection's state.
  void close_for(const wire::Packet& packet);
  void close(Slot slot);
  void close_all();

  Nanos last_time() const { return last_time_; }

 private:
  [[gnu::always_inline]] void advance(Entry& entry) {
    connections_.advance_by_run(entry.slot, entry.packet, entry.run, clock_);
  }
  [[gnu::always_inline]] void advance_peer_of(const Flow& flow) {
    if (flow.paired() && of_flow_[flow.peer] != nullptr) advance(*of_flow_[flow.peer]);
  }
  void list(Entry& entry) {
    if (!std::exchange(entry.listed, true)) listed_.push_back(&entry);
  }
  void count(Entry& entry);
  void close_acks(Slot slot);
  // Brings every flow up to date, and closes the runs that are idle or need a second look.
  void count_all();

  Connections& connections_;
  const FlowTable& flows_;
  Tally& tally_;
  const SourceClock& clock_;
  MappedArray<Entry*> of_flow_;
  MappedArray<Entry*> acks_of_flow_;
  std::vector<Entry*> listed_;
  Nanos period_start_ = kNever;
  std::size_t frames_in_period_ = 0;
  Nanos last_time_ = kNever;  // Of the packets that have been counted.
};

}  // namespace rocesniff::analysis
