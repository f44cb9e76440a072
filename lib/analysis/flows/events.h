#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "rocesniff/analysis/flows/flow_view.h"
#include "rocesniff/wire/icmp.h"

// What the connections' state machines tell the rules. An event states what the packets showed, and judges nothing.
namespace rocesniff::analysis {

struct SequenceNak {
  // Why the responder lacked the packet.
  enum class Reason : std::uint8_t { kLost, kOvertaken, kDamaged };

  std::uint32_t psn = 0;
  Reason reason = Reason::kLost;
  Where where = Where::kUnknown;
  std::uint64_t first_frame = 0;  // That showed the packet missing or late; 0 if none did.
};

struct RnrNak {
  std::uint32_t psn = 0;
  Nanos wait = 0;
};

// The first packet of a message.
struct RequestFacts {
  std::uint8_t opcode = 0;
  std::uint16_t payload = 0;
  bool has_address = false;
  std::uint64_t address = 0;
  std::uint32_t rkey = 0;
  std::uint32_t length = 0;
  std::uint32_t reads_in_flight = 0;  // READs and atomics when it was sent, itself included.
};

struct FatalNak {
  std::uint32_t psn = 0;
  std::uint8_t syndrome = 0;
  std::optional<RequestFacts> request;
};

// A sender has gone back, and not for a timeout.
struct Retransmit {
  enum class Trigger : std::uint8_t {
    kSequenceNak,
    kRnrNak,
    kImpliedNak,  // A later response showed that a READ's was missing. The event's flow is the one that lost it.
    kUnseenNak,   // It is too prompt for a timer, so it follows a NAK that the capture does not show.
  };

  Trigger trigger = Trigger::kSequenceNak;
  std::uint32_t psn = 0;
  Where where = Where::kUnknown;
  std::uint64_t first_frame = 0;
  Nanos delay = 0;             // Since the NAK.
  bool prompt = true;          // As quick as this sender reacts.
  bool needs_receive = false;  // So an RNR NAK could have made it wait.
  bool may_be_copy = false;    // Only the repeat shows a loss, and a mirror that is not yet known would make one too.
};

// The wait after a NAK has ended.
struct Recovered {
  enum class How : std::uint8_t { kAcknowledged, kNakAgain, kGaveUp, kDisconnected };

  How how = How::kAcknowledged;
  NakWait wait;
  Nanos until = 0;
  Nanos cost = 0;
};

struct Timeout {
  enum class Stage : std::uint8_t {
    kRetried,   // Once for each retry.
    kAnswered,  // The capture saw an answer; the sender may not have.
    kMovedOn,   // The sender has gone on to later PSNs.
    kStopped,   // It has stopped trying, with no answer.
    kOver,      // It recovered, and all answers have had time to come.
  };

  Stage stage = Stage::kRetried;
  const Retries& retries;
  Nanos cost = 0;  // Of this retry.
};

struct Reordered {
  std::uint64_t packets = 0;
  std::uint64_t first_frame = 0;
  Nanos first_time = 0;
  Nanos last_time = 0;
};

// The capture lacks frames from some time between `from` and `to`.
struct CaptureGap {
  enum class Proof : std::uint8_t {
    kAnnounced,  // The capture said so itself.
    kAcknowledged,
    kNeverResent,
  };

  Proof proof = Proof::kAnnounced;
  Nanos from = 0;
  Nanos to = 0;
  std::uint64_t packets = 0;
  std::uint64_t frame = 0;
};

// CE marks and CNPs since the last review, and what became of the flow's rate.
struct CongestionWindow {
  const Congestion::Window& window;
  double rate = 0;  // Bytes a second; 0 if there were too few packets to tell.
  double rate_before = 0;
  double surely_before = 0;  // Less a margin for the size of the sample.
};

// An attempt to connect, as the CM's messages show it.
struct HandshakeEvent {
  enum class What : std::uint8_t { kRepeated, kAnswered, kRejected };

  What what = What::kRepeated;
  ConnectionRef attempt;                                  // `a` is the client.
  wire::Direction direction = wire::Direction::kUnknown;  // From the client.
  bool server_waits = false;                              // It is the REP that is repeated, answered or rejected.
  Nanos first_time = 0;
  std::uint64_t first_frame = 0;
  std::uint32_t repeats = 0;
  Nanos wait = 0;  // Since the last repeat.
  std::uint64_t service_id = 0;
  Service service;
  std::uint16_t reject_reason = 0;
  std::string_view reason_name;
  std::string_view nvme_status;
};

// A PFC frame, for one priority, or an 802.3x frame for the whole link.
struct PauseFrame {
  std::optional<unsigned> priority;
  std::uint16_t quanta = 0;  // Of 512 bit times. 0 is XON.
};

// Override what you need. A flow is the one whose packets met with the event: for a NAK, the requester's.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual void on_first_packet(const FlowView& /*flow*/) {}
  // The flow with `vanished_id` is now half of this one's connection.
  virtual void on_paired(const FlowView& /*flow*/, std::uint64_t /*vanished_id*/) {}
  // A tenth of a second after its first packet, then about once a second while it sends, and at its end.
  virtual void on_review(const FlowView& /*flow*/) {}
  // Every thousand packets or so.
  virtual void on_progress(const FlowView& /*flow*/) {}
  // It sent a DREQ.
  virtual void on_disconnect(const FlowView& /*flow*/) {}
  // It is about to leave the table.
  virtual void on_end(const FlowView& /*flow*/) {}

  // A NAK, a retransmission or a bad ICRC is about to be counted on this flow.
  virtual void on_trouble(const FlowView& /*flow*/) {}
  virtual void on_sequence_nak(const FlowView& /*flow*/, const SequenceNak& /*nak*/) {}
  virtual void on_rnr_nak(const FlowView& /*flow*/, const RnrNak& /*nak*/) {}
  virtual void on_fatal_nak(const FlowView& /*flow*/, const FatalNak& /*nak*/) {}
  virtual void on_retransmit(const FlowView& /*flow*/, const Retransmit& /*retransmit*/) {}
  virtual void on_recovered(const FlowView& /*flow*/, const Recovered& /*recovered*/) {}
  virtual void on_timeout(const FlowView& /*flow*/, const Timeout& /*timeout*/) {}
  virtual void on_reordered(const FlowView& /*flow*/, const Reordered& /*reordered*/) {}
  // A SEND or WRITE has a PSN that belongs to a READ's response.
  virtual void on_psn_reused(const FlowView& /*flow*/, std::uint32_t /*psn*/) {}
  virtual void on_bad_icrcs(const FlowView& /*flow*/, const BadIcrcs& /*bad*/) {}
  // For the first few marks and CNPs of a window, before each is counted.
  virtual void on_congestion_signal(const FlowView& /*flow*/, std::uint64_t /*earlier_signals*/) {}
  virtual void on_congestion(const FlowView& /*flow*/, const CongestionWindow& /*congestion*/) {}
  // There is a flow if it was its PSNs that showed the gap.
  virtual void on_capture_gap(const std::optional<FlowView>& /*flow*/, const CaptureGap& /*gap*/) {}

  // A storage command failed or was slow. The flow is the client's, and is paired.
  virtual void on_completion(const FlowView& /*flow*/, const storage::Exchange& /*exchange*/) {}
  // The target acknowledged one, and no completion came in time or before the disconnect. It comes again while it
  // waits.
  virtual void on_command_overdue(const FlowView& /*flow*/, const storage::Exchange& /*exchange*/) {}

  virtual void on_handshake(const HandshakeEvent& /*handshake*/) {}
  virtual void on_pause(const PauseFrame& /*pause*/) {}
  virtual void on_icmp_error(const wire::IcmpError& /*error*/) {}
  // About four times a second. With `finishing` the input has ended, and nothing should be kept back.
  virtual void on_tick(bool /*finishing*/) {}
};

class Listeners {
 public:
  void add(Listener& listener) { listeners_.push_back(&listener); }

  template <typename Handler, typename... Arguments>
  void emit(Handler handler, const Arguments&... arguments) const {
    for (Listener* listener : listeners_) (listener->*handler)(arguments...);
  }

 private:
  std::vector<Listener*> listeners_;
};

}  // namespace rocesniff::analysis
