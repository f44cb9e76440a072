#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "rocesniff/analysis/finding.h"
#include "rocesniff/base/mapping.h"
#include "rocesniff/store/recorder/excerpt.h"

namespace rocesniff::store {

// A port's latest CM messages. A connection may be days old when it fails, and its handshake says what it was for.
// Owned by the port's tracker thread.
class Handshakes {
 public:
  static constexpr std::size_t kMost = 32'768;
  static constexpr std::size_t kRecordRoom = 448;  // A whole MAD behind any headers.

  Handshakes();

  // `kept` is what may be stored of the frame, and has system time.
  void add(std::uint64_t number, wire::Link link, wire::Frame kept, const wire::Packet& packet, analysis::Tag tag);
  // The messages that set up and closed the connection. If its set-up failed, the last ones between its two hosts.
  void copy(const analysis::ConnectionRef& connection, Excerpt& out) const;
  void copy_all(Excerpt& out) const;

 private:
  // What a search needs, apart from the bytes so that it stays in cache.
  struct Key {
    std::uint32_t hosts;      // A hash of both, in either order.
    std::uint32_t handshake;  // As the tracker numbered it.
  };
  struct Message {
    std::uint64_t number;
    wire::Link link;
    std::array<std::uint8_t, kRecordRoom> record;
  };

  const Key& key(std::size_t age) const { return keys_[(added_ - 1 - age) % kMost]; }
  void copy_one(std::size_t age, Excerpt& out) const;
  Message* messages() const { return reinterpret_cast<Message*>(memory_.data()); }

  std::vector<Key> keys_;
  Mapping memory_;
  std::uint64_t added_ = 0;
};

}  // namespace rocesniff::store
