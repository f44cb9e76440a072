#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <utility>

#include "rocesniff/analysis/connection.h"
#include "rocesniff/analysis/table/basics.h"
#include "rocesniff/analysis/table/flow.h"

namespace rocesniff::analysis {

// A map that forgets what has not been used for a while, so that it holds at most twice `Most` entries.
template <typename Key, typename Value, typename Hash, std::size_t Most>
class Recent {
 public:
  // What it returns is good until the next call.
  Value* find(const Key& key) {
    if (const auto found = newer_.find(key); found != newer_.end()) return &found->second;
    auto old = older_.extract(key);
    return old ? &(add(key) = old.mapped()) : nullptr;
  }
  Value& add(const Key& key) {
    if (newer_.size() >= Most) {
      std::swap(newer_, older_);
      newer_.clear();
    }
    return newer_[key] = {};
  }

 private:
  absl::flat_hash_map<Key, Value, Hash> newer_;
  absl::flat_hash_map<Key, Value, Hash> older_;
};

// One attempt to connect, from its REQ until it is confirmed or rejected.
struct Handshake {
  enum class Stage : std::uint8_t { kRequested, kAcknowledged, kReplied, kConfirmed, kRejected };

  Nanos first_time = 0;
  Nanos last_time = 0;  // Of the message that is being repeated.
  std::uint64_t first_frame = 0;
  std::uint64_t service_id = 0;
  Service service;
  std::uint32_t client_qp = FlowKey::kNoQp;
  std::uint32_t server_qp = FlowKey::kNoQp;
  std::uint32_t repeats = 0;
  std::uint16_t mtu = 0;
  wire::Transport transport = wire::Transport::kRc;
  wire::Direction direction = wire::Direction::kUnknown;  // From the client.
  Stage stage = Stage::kRequested;
  bool declared = false;  // A finding calls it unanswered.
};

// A client's attempts at one service, one after another.
struct Attempts {
  Nanos first_time = 0;
  Nanos drop_time = kNever;
  std::uint64_t first_frame = 0;
  std::uint32_t drops = 0;
};

// Both are keyed by client, server, and a number in the place of the QP.
struct Handshakes {
  Recent<FlowKey, Handshake, FlowKeyHash, 16'384> by_id;  // The client's communication ID.
  Recent<FlowKey, Attempts, FlowKeyHash, 4096> by_port;   // The service's port.
};

}  // namespace rocesniff::analysis
