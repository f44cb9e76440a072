#include "rocesniff/storage/queue.h"

#include <algorithm>
#include <utility>

#include "rocesniff/wire/psn.h"

namespace rocesniff::storage {
namespace {

// A host's capture takes the two directions from separate queues. On a ConnectX they were up to 40 microseconds apart.
constexpr Nanos kMostSkew = 10 * kMillisecond;

}  // namespace

Queue::Queue(const Protocol& protocol, const Arrival& first, const wire::Address& target_address, TargetSummary& target,
             CommandTable& table)
    : protocol_(protocol),
      table_(table),
      target_(target),
      target_address_(target_address),
      slot_(first.slot),
      client_(first.side) {
  summary_.protocol = protocol.name;
}

bool Queue::on_send(const Arrival& arrival, std::uint32_t psn, const Send& send, Decoded& out) {
  const std::optional<Message> message = protocol_.decode(send, decoder_state_);
  if (!message) {
    missed(arrival.side);
    return false;
  }
  out.protocol = &protocol_;
  out.message = *message;
  out.completed.reset();
  const bool from_client = arrival.side == client_;
  const Message::Type usual = from_client ? Message::Type::kCommand : Message::Type::kCompletion;
  if (message->type == Message::Type::kEither) out.message.type = usual;
  // NFS 4.1 also has calls from the server, with identifiers of their own.
  if (out.message.type != usual) return true;

  if (message->queue) queue_id_ = message->queue;
  if (from_client) {
    on_command(arrival, psn, out);
  } else {
    on_completion(arrival, out);
    target_last_sent_ = arrival.time;
  }
  return true;
}

void Queue::on_command(const Arrival& arrival, std::uint32_t psn, Decoded& out) {
  const Message& message = out.message;
  const auto kind = static_cast<std::size_t>(message.command.kind);
  ++summary_.commands[kind];
  ++target_.commands[kind];
  // The client reuses an identifier only once it has had the completion, so the capture missed that.
  if (Outstanding* earlier = table_.with_id(slot_, message.id)) {
    summary_.unanswered -= earlier->overdue ? 1 : 0;
    table_.remove(outstanding_, *earlier);
  }
  Outstanding* entry = table_.add(outstanding_, slot_, message.id, message.command);
  if (entry == nullptr) return;
  entry->psn = psn;
  entry->frame = arrival.frame;
  entry->start = arrival.time;
  entry->net_start = arrival.time - arrival.network;
  if (out_of_credits()) ++summary_.out_of_credits;

  if (early_count_ == 0 || arrival.time - last_early_time_ > kMostSkew) return;
  for (std::size_t i = 0; i < early_.size(); ++i) {
    Early& early = early_[(early_count_ + i) % early_.size()];
    if (!early.time || early.id != message.id || arrival.time - *early.time > kMostSkew) continue;
    early.time.reset();
    // Without the ACK, it may as well have answered an earlier command that the capture lacks.
    entry->doubtful = !arrival.acknowledged;
    if (arrival.acknowledged) complete(*entry, arrival, early.status, out);
    return;
  }
}

void Queue::on_completion(const Arrival& arrival, Decoded& out) {
  const Message& message = out.message;
  if (Outstanding* entry = table_.with_id(slot_, message.id)) {
    note_silence(*entry, arrival.time);
    complete(*entry, arrival, message.status, out);
  } else {
    early_[early_count_++ % early_.size()] = {message.id, arrival.time, message.status};
    last_early_time_ = arrival.time;
  }
  if (message.credits) credits_ = message.credits;
}

void Queue::complete(Outstanding& entry, const Arrival& arrival, const Status& status, Decoded& out) {
  Exchange& exchange = out.completed.emplace(exchange_of(entry, arrival.time, arrival.network));
  exchange.status = status;
  if (exchange.failed()) {
    ++summary_.errors;
    ++target_.errors;
  }
  if (!entry.command.open_ended) {
    summary_.latency.add(exchange.time());
    summary_.network += exchange.network;
    summary_.transfer += exchange.transfer;
    target_.latency.add(exchange.time());
  }
  summary_.unanswered -= entry.overdue ? 1 : 0;
  table_.remove(outstanding_, entry);
}

void Queue::on_data(const Arrival& arrival, const wire::Frame& frame, const wire::Packet& packet) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  const Nanos net_time = arrival.time - arrival.network;
  if (arrival.side == client_) {
    if (info.operation != wire::Operation::kReadResponse || !info.ends_message()) return;
    for (; reads_ended_ < reads_begun_; ++reads_ended_) {
      const Read& read = reads_[reads_ended_ % reads_.size()];
      if (wire::psn_before(packet.psn, read.psn)) break;
      if (Outstanding* entry = table_.with_id(slot_, read.id); entry != nullptr && entry->has_data) {
        entry->net_data_end = net_time;
      }
    }
    return;
  }

  if (info.operation == wire::Operation::kReadRequest) {
    if (const Outstanding* entry = start_data(arrival, frame, packet)) {
      if (reads_begun_ - reads_ended_ == reads_.size()) ++reads_ended_;
      reads_[reads_begun_++ % reads_.size()] = {packet.psn, entry->id};
    }
  } else if (info.operation == wire::Operation::kWrite) {
    if (info.starts_message()) {
      const Outstanding* entry = start_data(arrival, frame, packet);
      writing_ = entry != nullptr ? std::optional(entry->id) : std::nullopt;
    }
    if (info.ends_message() && writing_) {
      if (Outstanding* entry = table_.with_id(slot_, *writing_); entry != nullptr && entry->has_data) {
        note_silence(*entry, arrival.time);
        entry->net_data_end = net_time;
        entry->data_went_to_client = true;
      }
      writing_.reset();
    }
  }
  target_last_sent_ = arrival.time;
}

Outstanding* Queue::start_data(const Arrival& arrival, const wire::Frame& frame, const wire::Packet& packet) {
  if (!packet.has(wire::Packet::kHasReth)) return nullptr;
  const std::uint8_t* reth = frame.data + packet.bth_offset + wire::kBthSize;
  Outstanding* entry = table_.with_buffer(slot_, wire::load32(reth + 8), wire::load64(reth));
  if (entry == nullptr) return nullptr;
  note_silence(*entry, arrival.time);
  entry->net_data_end = arrival.time - arrival.network;
  if (!entry->has_data) entry->net_data_start = entry->net_data_end;
  entry->has_data = true;
  entry->data_went_to_client = false;
  return entry;
}

void Queue::note_silence(Outstanding& entry, Nanos now) const {
  entry.silence = std::max(entry.silence, now - std::max(entry.start, target_last_sent_));
}

Exchange Queue::exchange_of(const Outstanding& entry, Nanos now, Nanos network) const {
  const auto within = [](Nanos time, Nanos most) { return std::clamp<Nanos>(time, 0, most); };
  const Nanos total = std::max<Nanos>(now - entry.start, 0);
  const Nanos net_now = now - network;
  const Nanos own = within(net_now - entry.net_start, total);
  const Nanos data_end = entry.data_went_to_client ? net_now : entry.net_data_end;
  const Nanos transfer = within(data_end - entry.net_data_start, own);
  return {.protocol = protocol_.name,
          .target_address = target_address_,
          .id = entry.id,
          .queue = queue_id_,
          .command = entry.command,
          .frame = entry.frame,
          .start = entry.start,
          .network = total - own,
          .transfer = transfer,
          .target = own - transfer,
          .after_data = within(data_end - entry.net_data_end, transfer),
          .silence = entry.silence,
          .out_of_credits = out_of_credits(),
          .doubtful = entry.doubtful,
          .overdue = entry.overdue};
}

void Queue::missed(std::uint8_t side) {
  if (side != client_) drop_outstanding();
}

void Queue::drop_outstanding() {
  while (Outstanding* entry = table_.oldest(outstanding_)) table_.remove(outstanding_, *entry);
}

void Queue::move_to(std::uint32_t slot, std::uint8_t client) {
  drop_outstanding();
  slot_ = slot;
  client_ = client;
}

bool Queue::waits_since(Nanos started_by) const {
  const Outstanding* oldest = table_.oldest(outstanding_);
  while (oldest != nullptr && oldest->command.open_ended) oldest = table_.next(*oldest);
  return oldest != nullptr && oldest->start <= started_by;
}

void Queue::judge_waiting(Nanos now, Nanos started_by, Nanos network, const CommandTracker::Judge& judge) {
  bool offered_overdue = false;
  for (Outstanding* entry = table_.oldest(outstanding_); entry != nullptr && entry->start <= started_by;
       entry = table_.next(*entry)) {
    if (entry->command.open_ended || (entry->overdue && std::exchange(offered_overdue, true))) continue;
    if (!judge({slot_, client_, entry->psn, exchange_of(*entry, now, network)}) || entry->overdue) continue;
    entry->overdue = true;
    ++summary_.unanswered;
    ++target_.overdue;
  }
}

}  // namespace rocesniff::storage
