#pragma once

#include <cstdint>
#include <optional>

#include "rocesniff/analysis/flows/run.h"
#include "rocesniff/analysis/transport/cm.h"
#include "rocesniff/analysis/transport/congestion_meter.h"
#include "rocesniff/analysis/transport/responder.h"
#include "rocesniff/analysis/transport/sweep.h"

namespace rocesniff::analysis {

inline std::uint32_t segment_of(const wire::Packet& packet) {
  return std::rotl(std::uint32_t{packet.vni}, 12) ^ (packet.vlan_tci & 0xfff);
}

// The second stage: takes each packet to its flow's state machines, which tell the listeners what happened.
class Connections {
 public:
  Connections(Budget& budget, bool keep_ended);

  // A packet that its flow was expecting: a SEND, WRITE, READ or READ response in order, or an ACK for something
  // outstanding. It cannot be a copy. `slot` is a guess. If this returns false, nothing has changed.
  [[gnu::always_inline]] bool follow_predicted(Slot slot, std::uint32_t segment, const wire::Frame& frame,
                                               const wire::Packet& packet, const wire::OpcodeInfo& info) {
    constexpr std::uint16_t kUnusual =
        wire::Packet::kCnp | wire::Packet::kMad | wire::Packet::kTooShort | wire::Packet::kDc;
    Flow& flow = port_.flows.flow(slot);
    if (flow.key.qp != packet.dest_qp || flow.key.segment != segment || flow.key.src != packet.src ||
        flow.key.dst != packet.dst || packet.has(kUnusual) || packet.icrc == wire::Icrc::kBad ||
        port_.timeline.now >= flow.review_at || (flow.packets + 1) % kUpkeepInterval <= 1) {
      return false;
    }
    if (info.operation == wire::Operation::kWrite || info.operation == wire::Operation::kSend) [[likely]] {
      if (packet.psn != flow.next_psn || !flow.predictable) return false;
      if (flow.congested || packet.has(wire::Packet::kCongested)) [[unlikely]]
        meter(slot, frame, packet);
      Requester(port_, slot).on_next_request(frame, packet, info);
      if (flow.awaits_answer && !flow.paired()) [[unlikely]]
        pairing_.on_unpaired_request(slot, packet);
    } else if (info.operation == wire::Operation::kReadRequest) {
      if (packet.psn != flow.next_psn || !flow.predictable || !flow.paired()) return false;
      if (flow.congested || packet.has(wire::Packet::kCongested)) [[unlikely]]
        meter(slot, frame, packet);
      Requester(port_, slot).advance(frame, packet);
    } else {
      Responder responder(port_, slot);
      if (!info.is_response() || !responder.expects(packet, info)) return false;
      if (flow.congested || packet.has(wire::Packet::kCongested)) [[unlikely]]
        meter(slot, frame, packet);
      responder.on_expected(packet, info);
    }
    count_packet(flow, frame, packet);
    return true;
  }

  // Whether more packets like the one just followed, with the next PSNs, would change nothing but counts.
  bool may_run(Slot slot, const wire::Packet& packet) const {
    const Flow& flow = port_.flows.flow(slot);
    const wire::OpcodeInfo info = wire::opcode_info(packet.opcode);
    if (!may_have_runs(slot, packet) || packet.payload_length == 0) return false;
    if (info.is_response()) return info.position == wire::Position::kMiddle && !port_.flows.flow(flow.peer).recovering;
    return !flow.recovering &&
           (info.position == wire::Position::kMiddle || (info.position == wire::Position::kOnly && flow.asks_for_acks));
  }
  // Whether plain ACKs for later PSNs than this one's would say nothing but how far the requests have got.
  bool may_run_acks(Slot slot, const wire::Packet& packet) const {
    const Flow& flow = port_.flows.flow(slot);
    return may_have_runs(slot, packet) && !flow.congested && !port_.flows.flow(flow.peer).recovering;
  }
  // Tells the flow where its run has got to. `packet` is like those of the run.
  [[gnu::always_inline]] void advance_by_run(Slot slot, const wire::Packet& packet, Run& run,
                                             const SourceClock& clock) {
    if (run.packets() == 0) return;
    if (wire::opcode_info(packet.opcode).is_response()) {
      Responder(port_, slot).on_run(run, clock);
    } else {
      Requester(port_, slot).on_run(run, clock);
    }
  }
  void count_run(Slot slot, const wire::Packet& packet, std::uint32_t packets, std::uint64_t bytes, Nanos until);
  void count_acks(Slot slot, const AckRun& acks, std::uint64_t bytes, Nanos until);

  static bool is_followed_as_dc(const wire::Frame& frame, const wire::Packet& packet) {
    return packet.has(wire::Packet::kDc) && !packet.has(wire::Packet::kTooShort) &&
           frame.captured >= packet.bth_offset + wire::kBthSize + wire::kDcHeaderSize;
  }

  struct Outcome {
    Tag tag;
    bool copy = false;  // Of a packet that has been followed already.
  };
  // Any packet.
  Outcome follow(const wire::Frame& frame, const wire::Packet& packet, const Sighting& sighting);
  // Pause frames and ICMP errors.
  void follow_other(const wire::Frame& frame, const wire::Packet& packet);

  void tick();
  void finish();
  void set_host_qps(std::vector<HostQp> qps);

  TransportState& state() { return port_; }
  const TransportState& state() const { return port_; }
  Sweep& sweep() { return sweep_; }
  const std::optional<EndedConnections>& ended() const { return lifecycle_.ended(); }

 private:
  // One packet in so many takes the full path, which keeps the flow's state fresh.
  static constexpr std::uint64_t kUpkeepInterval = 1024;

  void count_packet(Flow& flow, const wire::Frame& frame, const wire::Packet& packet) const {
    ++flow.packets;
    flow.bytes += frame.wire_length;
    flow.last_time = port_.timeline.now;
    if (!flow.has_good_icrc && packet.icrc == wire::Icrc::kGood) flow.has_good_icrc = true;
  }
  void count_packets(Slot slot, std::uint32_t packets, std::uint64_t bytes, Nanos until);
  bool may_have_runs(Slot slot, const wire::Packet& packet) const {
    // A mirror's copies are known only by packets that the duplicate filter has seen.
    const bool has_copies = port_.counts.duplicates != 0 && port_.flows.cold(slot).counts.duplicates != 0;
    return port_.flows.flow(slot).paired() && !packet.has(wire::Packet::kCongested) && !has_copies;
  }
  void keep_up(Slot slot);
  void meter(Slot slot, const wire::Frame& frame, const wire::Packet& packet);
  Outcome follow_flow(const FlowKey& key, const wire::Frame& frame, const wire::Packet& packet,
                      const Sighting& sighting);
  Outcome follow_dc(const wire::Frame& frame, const wire::Packet& packet, const Sighting& sighting);
  Slot find_flow(const FlowKey& key, const wire::Packet& packet, const Sighting& sighting);
  void on_first_packet(Slot slot, const wire::Frame& frame, const wire::Packet& packet);
  bool follows_on(Slot slot, const wire::Packet& packet) const;
  bool on_bad_icrc(Slot slot, const wire::Packet& packet);
  Arrival follow_transport(Slot slot, const wire::Frame& frame, const wire::Packet& packet, const Sighting& sighting);

  TransportState port_;
  Pairing pairing_;
  Lifecycle lifecycle_;
  CmTracker cm_;
  Sweep sweep_;
};

}  // namespace rocesniff::analysis
