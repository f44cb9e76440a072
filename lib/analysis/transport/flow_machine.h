#pragma once

#include <cstdint>

#include "rocesniff/analysis/duplicates/duplicate_filter.h"
#include "rocesniff/analysis/transport/state.h"
#include "rocesniff/wire/opcode.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

// What a packet's PSN turned out to be.
enum class Arrival : std::uint8_t { kNew, kResent, kCopy };

// A short-lived handle on one flow, with what its state machines have in common: counting data, and keeping holes.
class FlowMachine {
 public:
  FlowMachine(TransportState& port, Slot slot) : port_(port), slot_(slot), flow_(port.flows.flow(slot)) {}

  // For a packet out of its place, whose message's size is lost.
  void count_stray_data(const wire::Packet& packet);
  // Holes that nothing has filled for long, or at all if `finishing`, were the capture's.
  void review_holes(bool finishing);

 protected:
  // Smaller packets may be control messages, which may have a class of their own.
  static constexpr std::uint16_t kLeastBulkPayload = 1024;
  // Far enough for any retransmission, and far short of where ahead and behind change places.
  static constexpr std::int32_t kPsnMemory = 1 << 20;
  // A slower path holds a packet for less than the usual retry timer, which is 67 ms.
  static constexpr Nanos kLongestDetour = 50 * kMillisecond;
  // Soft-RoCE under load pauses for tens of milliseconds between two packets, and a card for far less.
  static constexpr Nanos kLongestPause = 50 * kMillisecond;

  FlowColdState& cold() const { return port_.flows.cold(slot_); }
  Flow* peer() const { return flow_.paired() ? &port_.flows.flow(flow_.peer) : nullptr; }
  FlowColdState& peer_cold() const { return port_.flows.cold(flow_.peer); }
  FlowView view() const { return {port_.flows, slot_}; }
  const Timeline& timeline() const { return port_.timeline; }
  Nanos now() const { return port_.timeline.now; }
  template <typename Handler, typename... Arguments>
  void emit(Handler handler, const Arguments&... arguments) const {
    port_.listeners.emit(handler, view(), arguments...);
  }
  void review_soon();

  // `message_bytes` holds what the packet's message has had so far.
  [[gnu::always_inline]] void count_data(const wire::Packet& packet, wire::OpcodeInfo info,
                                         std::uint32_t& message_bytes) {
    const std::uint16_t length = packet.payload_length;
    flow_.payload_bytes += length;
    port_.counts.payload_bytes += length;
    const std::uint64_t so_far = info.starts_message() ? 0 : message_bytes;
    message_bytes = static_cast<std::uint32_t>(std::min<std::uint64_t>(so_far + length, Flow::kSizeUnknown));
    if (info.ends_message()) count_message(message_bytes);
    if (length > flow_.largest_payload || (!info.ends_message() && !flow_.mtu_examined)) [[unlikely]]
      FlowMachine(port_, slot_).note_size(packet);
    if (length >= kLeastBulkPayload || !info.ends_message()) {
      const Marking marking = Marking::of(packet.traffic_class, packet.has(wire::Packet::kHasVlan), packet.vlan_tci);
      if (marking.bits != flow_.marking.bits) [[unlikely]]
        FlowMachine(port_, slot_).note_marking(packet, marking);
    }
  }
  void count_resent();

  // What the flow's state says of why its sender would repeat a packet.
  enum class Reason : std::uint8_t { kNone, kMayBeUnseen, kSeen };
  // Tells a mirror's copy from a retransmission where their headers are the same, and learns what the mirror does.
  bool is_copy(const Sighting& sighting, Reason reason);
  // How surely a packet that was taken for a retransmission is one. The last proves no loss.
  enum class Repeat : std::uint8_t { kNewIpId, kNoCopy, kMayBeCopy, kLikeCopy };
  Repeat repeat_of(const Sighting& sighting) const;

  // `certain` is false if the PSNs may belong to no packet of this stream. `since` is the time of the one before.
  void open_hole(Ptr<Holes>& holes, PsnRange psns, bool certain, Nanos since);
  // False if the first of them was in no hole.
  bool fill_hole(Ptr<Holes>& holes, PsnRange psns);
  // What is still missing before `limit` was missed by the capture.
  void close_holes(Ptr<Holes>& holes, std::uint32_t limit, CaptureGap::Proof proof);
  void abandon_holes(Ptr<Holes>& holes);
  void count_uncaptured(const CaptureGap& gap);

  TransportState& port_;
  const Slot slot_;
  Flow& flow_;

 private:
  void count_message(std::uint32_t bytes) {
    ++flow_.messages;
    ++port_.counts.messages;
    if (bytes == flow_.last_message_bytes || bytes == Flow::kSizeUnknown) return;
    flow_.last_message_bytes = bytes;
    flow_.smallest_message = std::min(flow_.smallest_message, bytes);
    flow_.largest_message = std::max(flow_.largest_message, bytes);
  }
  void note_size(const wire::Packet& packet);
  void note_marking(const wire::Packet& packet, Marking marking);
};

// A flow's first review, and one after trouble, comes soon, so that a finding is prompt.
inline constexpr Nanos kShortReview = 100 * kMillisecond;
inline constexpr Nanos kLongReview = kSecond;

}  // namespace rocesniff::analysis
