#include "rocesniff/storage/command_tracker.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "rocesniff/storage/queue.h"
#include "rocesniff/wire/decode.h"

namespace rocesniff::storage {
namespace {

// A connection is dismissed after 8 SENDs that fit no protocol. A capture may well start with the completions of a
// whole queue, though, so 1,024 that could be completions are allowed.
constexpr std::uint16_t kMostDoubt = 1024;
constexpr std::uint16_t kDoubtOfMisfit = kMostDoubt / 8;
// With this much of a SEND, every decoder can tell whether it is its own.
constexpr std::uint32_t kLongestHeader = 64;

std::uint8_t number_of(const Protocol* protocol) {
  return static_cast<std::uint8_t>(std::ranges::find(kProtocols, protocol) - kProtocols.begin() + 1);
}

std::optional<Message> decode_alone(const Protocol& protocol, const Send& send) {
  std::uint8_t state = 0;
  return protocol.decode(send, state);
}

}  // namespace

CommandTracker::CommandTracker() : commands_(std::make_unique<CommandTable>(kMostOutstanding)) {
  // Queues refer to their targets, which therefore must not move.
  targets_.reserve(kMostTargets + kProtocols.size());
  want_opcodes(/*data=*/false);
}

void CommandTracker::want_opcodes(bool data) {
  for (std::size_t opcode = 0; opcode < wanted_opcodes_.size(); ++opcode) {
    const wire::OpcodeInfo& info = wire::opcode_info(static_cast<std::uint8_t>(opcode));
    const bool bounds_data = info.operation == wire::Operation::kReadRequest ||
                             (info.operation == wire::Operation::kWrite && info.position != wire::Position::kMiddle) ||
                             (info.operation == wire::Operation::kReadResponse && info.ends_message());
    const bool starts_send = info.operation == wire::Operation::kSend && info.starts_message();
    wanted_opcodes_[opcode] = info.transport == wire::Transport::kRc && (starts_send || (data && bounds_data));
  }
}

CommandTracker::~CommandTracker() { queues_.clear(); }

const Decoded* CommandTracker::consume(const Arrival& arrival, const wire::Frame& frame, const wire::Packet& packet) {
  Slot& slot = slot_at(arrival.slot);
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  if (info.operation != wire::Operation::kSend) {
    if (slot.stage == Stage::kFollowing) queues_[slot.queue]->on_data(arrival, frame, packet);
    return nullptr;
  }
  const Send send{wire::payload_bytes(frame, packet), packet.payload_length, info.ends_message()};
  if (slot.stage != Stage::kFollowing) {
    if (!probe(slot, send)) return nullptr;
    follow(arrival, packet);
  }
  Queue& queue = *queues_[slot.queue];
  if (queue.on_send(arrival, packet.psn, send, decoded_)) return &decoded_;

  // One message looked like a command by chance, and nothing ever answered it.
  if (queue.summary().latency.samples == 0 && (slot.doubt += kDoubtOfMisfit) >= kMostDoubt) {
    forget(arrival.slot);
    slot.stage = Stage::kDismissed;
  } else {
    ++not_judged_;
  }
  return nullptr;
}

// Whether this is a command with which to start following.
bool CommandTracker::probe(Slot& slot, const Send& send) {
  if (slot.stage == Stage::kDismissed) return false;
  if (const Protocol* recognised = recognise(send)) {
    slot = {.protocol = number_of(recognised)};
    if (recognised->followed) return true;
  }
  if (slot.protocol != 0) {
    const Protocol& expected = *kProtocols[slot.protocol - 1];
    const auto message = expected.followed ? decode_alone(expected, send) : std::nullopt;
    if (message) return message->type == Message::Type::kCommand;
    if (!expected.followed || send.bytes.size() < std::min(send.length, kLongestHeader)) {
      ++not_judged_;
      return false;
    }
  }
  const bool may_complete = std::ranges::any_of(kProtocols, [&](const Protocol* protocol) {
    const auto message = decode_alone(*protocol, send);
    return message && message->type != Message::Type::kCommand;
  });
  slot.doubt += may_complete ? 1 : kDoubtOfMisfit;
  if (slot.doubt >= kMostDoubt) slot = {.stage = Stage::kDismissed};
  return false;
}

void CommandTracker::follow(const Arrival& arrival, const wire::Packet& packet) {
  Slot& slot = slots_[arrival.slot];
  const Protocol& protocol = *kProtocols[slot.protocol - 1];
  if (targets_.empty()) want_opcodes(/*data=*/true);
  slot.stage = Stage::kFollowing;
  slot.queue = static_cast<std::uint32_t>(queues_.size());
  queues_.push_back(
      std::make_unique<Queue>(protocol, arrival, packet.dst, target_for(protocol, packet.dst), *commands_));
}

TargetSummary& CommandTracker::target_for(const Protocol& protocol, const wire::Address& address) {
  const auto find = [&](const std::optional<wire::Address>& wanted) {
    return std::ranges::find_if(targets_, [&](const TargetSummary& target) {
      return target.protocol == protocol.name && target.address == wanted;
    });
  };
  if (const auto known = find(address); known != targets_.end()) return *known;
  const bool full = targets_.size() >= kMostTargets;
  if (const auto others = find(std::nullopt); others != targets_.end()) return *others;
  TargetSummary& target = targets_.emplace_back();
  target.protocol = protocol.name;
  if (!full) target.address = address;
  return target;
}

void CommandTracker::expect(std::uint32_t slot, std::string_view service_or_module) {
  const Protocol* named = protocol_named(service_or_module);
  if (named == nullptr || protocol(slot) != nullptr) return;
  slot_at(slot) = {.protocol = number_of(named)};
}

void CommandTracker::missed(std::uint32_t slot, std::uint8_t side) {
  if (Queue* queue = queue_of(slot)) queue->missed(side);
}

void CommandTracker::missed_anywhere() {
  for (const auto& queue : queues_) queue->drop_outstanding();
}

void CommandTracker::merge(std::uint32_t kept, std::uint32_t other) {
  if (other >= slots_.size()) return;
  if (Queue* queue = queue_of(kept)) {
    // Its completions went to the other slot.
    if (slots_[other].doubt != 0) queue->drop_outstanding();
  } else if (Queue* others = queue_of(other)) {
    others->move_to(kept, /*client=*/1);
    slot_at(kept) = std::exchange(slots_[other], {});
  } else if (protocol(kept) == nullptr && protocol(other) != nullptr) {
    slot_at(kept) = Slot(slots_[other]);
  }
  forget(other);
}

void CommandTracker::forget(std::uint32_t slot) {
  if (slot >= slots_.size()) return;
  if (slots_[slot].stage == Stage::kFollowing) {
    const std::uint32_t place = slots_[slot].queue;
    std::swap(queues_[place], queues_.back());
    slots_[queues_[place]->slot()].queue = place;
    queues_.pop_back();
  }
  slots_[slot] = {};
}

void CommandTracker::judge_waiting(Nanos now, Nanos started_by, const NetworkTime& network, const Judge& judge) {
  for (const auto& queue : queues_) {
    if (queue->waits_since(started_by)) queue->judge_waiting(now, started_by, network(queue->slot()), judge);
  }
}

void CommandTracker::judge_waiting_on(std::uint32_t slot, Nanos now, Nanos network, const Judge& judge) {
  if (Queue* queue = queue_of(slot)) queue->judge_waiting(now, std::numeric_limits<Nanos>::max(), network, judge);
}

bool CommandTracker::waits(std::uint32_t slot) const {
  const Queue* queue = queue_of(slot);
  return queue != nullptr && queue->waits_since(std::numeric_limits<Nanos>::max());
}

const ConnectionSummary* CommandTracker::summary(std::uint32_t slot) const {
  const Queue* queue = queue_of(slot);
  return queue == nullptr ? nullptr : &queue->summary();
}

const Protocol* CommandTracker::protocol(std::uint32_t slot) const {
  return slot < slots_.size() && slots_[slot].protocol != 0 ? kProtocols[slots_[slot].protocol - 1] : nullptr;
}

std::uint64_t CommandTracker::not_judged() const { return not_judged_ + commands_->left_out(); }

CommandTracker::Slot& CommandTracker::slot_at(std::uint32_t slot) {
  if (slot >= slots_.size()) slots_.resize(slot + 1);
  return slots_[slot];
}

Queue* CommandTracker::queue_of(std::uint32_t slot) const {
  return slot < slots_.size() && slots_[slot].stage == Stage::kFollowing ? queues_[slots_[slot].queue].get() : nullptr;
}

}  // namespace rocesniff::storage
