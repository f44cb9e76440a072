#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "rocesniff/storage/protocol.h"
#include "rocesniff/storage/summary.h"
#include "rocesniff/wire/frame.h"
#include "rocesniff/wire/opcode.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::storage {

class CommandTable;
class Queue;

// What the transport knows of a packet.
struct Arrival {
  std::uint32_t slot = 0;     // Its connection's: dense, and reused after forget().
  std::uint8_t side = 0;      // Which end sent it, 0 or 1.
  bool acknowledged = false;  // Already: a capture on a host can record an answer before its request.
  std::uint64_t frame = 0;    // Its number.
  Nanos time = 0;
  Nanos network = 0;  // All the time that its connection has lost to the network so far.
};

// A SEND of a connection that is followed.
struct Decoded {
  const Protocol* protocol = nullptr;
  Message message;
  std::optional<Exchange> completed;  // If this is the later of a command and its completion.
};

using Observer = std::function<void(std::uint64_t frame, const Decoded&)>;

// A command that still waits for its completion.
struct Waiting {
  std::uint32_t slot = 0;
  std::uint8_t side = 0;  // The client's.
  std::uint32_t psn = 0;  // Of its first packet.
  Exchange exchange;
};

// Finds the storage connections of one port, and matches their commands to their completions. One thread owns it. Its
// tables grow to the most that were ever in use at once, so a packet allocates nothing.
class CommandTracker {
 public:
  // Further commands are counted, but not timed.
  static constexpr std::size_t kMostOutstanding = 65'536;
  static constexpr std::size_t kMostTargets = 32;

  // All the time that the slot's connection has lost to the network so far.
  using NetworkTime = std::function<Nanos(std::uint32_t slot)>;
  // Returns whether to mark the command as overdue.
  using Judge = std::function<bool(const Waiting&)>;

  CommandTracker();
  ~CommandTracker();

  // Whether consume() has any use for such a packet. A connection that is not storage soon wants none.
  bool wants(std::uint32_t slot, std::uint8_t opcode) const {
    if (!wanted_opcodes_[opcode]) return false;
    const Stage stage = slot < slots_.size() ? slots_[slot].stage : Stage::kProbing;
    return stage == Stage::kFollowing ||
           (stage == Stage::kProbing && wire::opcode_info(opcode).operation == wire::Operation::kSend);
  }
  bool dismissed(std::uint32_t slot) const { return slot < slots_.size() && slots_[slot].stage == Stage::kDismissed; }
  // Give it each wanted packet once, however often it is resent. The result is null, or valid until the next call.
  const Decoded* consume(const Arrival& arrival, const wire::Frame& frame, const wire::Packet& packet);

  // The CM's service or the QP's kernel module. The messages must still fit: any program may use any port.
  void expect(std::uint32_t slot, std::string_view service_or_module);
  // The capture missed packets that this side sent. If they could be completions, nothing outstanding is judged.
  void missed(std::uint32_t slot, std::uint8_t side);
  void missed_anywhere();
  // Two slots have turned out to be the directions of one connection: `kept` is its side 0, and `other` its side 1.
  void merge(std::uint32_t kept, std::uint32_t other);
  void forget(std::uint32_t slot);

  // These offer the commands that began by `started_by`, or all of one connection, unless they are open-ended. Of a
  // connection's marked commands only the oldest is offered again.
  void judge_waiting(Nanos now, Nanos started_by, const NetworkTime& network, const Judge& judge);
  void judge_waiting_on(std::uint32_t slot, Nanos now, Nanos network, const Judge& judge);

  // Whether a command that is not open-ended is outstanding.
  bool waits(std::uint32_t slot) const;
  // Null unless the connection is followed.
  const ConnectionSummary* summary(std::uint32_t slot) const;
  // Its protocol, followed or not; null if it is not storage.
  const Protocol* protocol(std::uint32_t slot) const;
  std::span<const TargetSummary> targets() const { return targets_; }
  // SENDs of storage connections that could not be judged: the protocol is only named, the payload was not captured,
  // or too many commands were outstanding.
  std::uint64_t not_judged() const;

 private:
  enum class Stage : std::uint8_t { kProbing, kFollowing, kDismissed };
  // All that a connection costs until it proves to be storage.
  struct Slot {
    Stage stage = Stage::kProbing;
    std::uint8_t protocol = 0;  // From 1 in kProtocols, if one is expected or recognised.
    std::uint16_t doubt = 0;    // Grows with each SEND that is no storage command.
    std::uint32_t queue = 0;    // In queues_, while it is followed.
  };

  Slot& slot_at(std::uint32_t slot);
  void want_opcodes(bool data);
  bool probe(Slot& slot, const Send& send);
  void follow(const Arrival& arrival, const wire::Packet& packet);
  Queue* queue_of(std::uint32_t slot) const;
  TargetSummary& target_for(const Protocol& protocol, const wire::Address& address);

  std::array<bool, 256> wanted_opcodes_{};  // Only SENDs, until some connection is followed.
  std::vector<Slot> slots_;
  std::vector<std::unique_ptr<Queue>> queues_;
  std::unique_ptr<CommandTable> commands_;
  std::vector<TargetSummary> targets_;
  std::uint64_t not_judged_ = 0;
  Decoded decoded_;
};

}  // namespace rocesniff::storage
