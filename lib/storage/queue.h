#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "rocesniff/storage/command_table.h"
#include "rocesniff/storage/command_tracker.h"

namespace rocesniff::storage {

// The commands of one connection.
class Queue {
 public:
  // `first` is a command.
  Queue(const Protocol& protocol, const Arrival& first, const wire::Address& target_address, TargetSummary& target,
        CommandTable& table);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() { drop_outstanding(); }

  // False if the SEND is no message of the protocol.
  bool on_send(const Arrival& arrival, std::uint32_t psn, const Send& send, Decoded& out);
  // An RDMA READ request, or the first or last packet of a WRITE or of a READ's response.
  void on_data(const Arrival& arrival, const wire::Frame& frame, const wire::Packet& packet);
  void missed(std::uint8_t side);
  void drop_outstanding();
  void move_to(std::uint32_t slot, std::uint8_t client);

  bool waits_since(Nanos started_by) const;
  void judge_waiting(Nanos now, Nanos started_by, Nanos network, const CommandTracker::Judge& judge);

  std::uint32_t slot() const { return slot_; }
  const ConnectionSummary& summary() const { return summary_; }

 private:
  // A completion that came with no command.
  struct Early {
    std::uint32_t id = 0;
    std::optional<Nanos> time;
    Status status;
  };
  // An RDMA READ whose response has not ended.
  struct Read {
    std::uint32_t psn = 0;
    std::uint32_t id = 0;
  };

  void on_command(const Arrival& arrival, std::uint32_t psn, Decoded& out);
  void on_completion(const Arrival& arrival, Decoded& out);
  void complete(Outstanding& entry, const Arrival& arrival, const Status& status, Decoded& out);
  Outstanding* start_data(const Arrival& arrival, const wire::Frame& frame, const wire::Packet& packet);
  void note_silence(Outstanding& entry, Nanos now) const;
  Exchange exchange_of(const Outstanding& entry, Nanos now, Nanos network) const;
  bool out_of_credits() const { return credits_ && outstanding_.size >= *credits_; }

  const Protocol& protocol_;
  CommandTable& table_;
  TargetSummary& target_;
  wire::Address target_address_;
  std::uint32_t slot_;
  std::uint8_t client_;  // Its side.
  std::uint8_t decoder_state_ = 0;
  std::optional<std::uint16_t> queue_id_;
  std::optional<std::uint32_t> credits_;
  CommandTable::List outstanding_;
  Nanos target_last_sent_ = 0;
  std::optional<std::uint32_t> writing_;  // The command whose RDMA WRITE has not ended.
  ConnectionSummary summary_;

  // Two rings that overwrite their oldest. A ConnectX has at most 16 READs under way on a QP.
  std::array<Read, 16> reads_;
  std::uint64_t reads_begun_ = 0;
  std::uint64_t reads_ended_ = 0;
  std::array<Early, 8> early_;
  std::uint64_t early_count_ = 0;
  Nanos last_early_time_ = 0;
};

}  // namespace rocesniff::storage
