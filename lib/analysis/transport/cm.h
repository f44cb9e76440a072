#pragma once

#include <cstdint>

#include "rocesniff/analysis/transport/lifecycle.h"
#include "rocesniff/wire/cm.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

// Matches the connection manager's messages to each other, and makes and closes connections by them.
class CmTracker {
 public:
  CmTracker(TransportState& port, Lifecycle& lifecycle, Pairing& pairing)
      : port_(port), lifecycle_(lifecycle), pairing_(pairing) {}

  // `path` is the datagram's addresses and segment.
  Tag on_message(const FlowKey& path, wire::Direction direction, const wire::CmMessage& message);

 private:
  // One attempt to connect, from its REQ until it is confirmed or rejected.
  struct Handshake {
    enum class Stage : std::uint8_t { kRequested, kAcknowledged, kReplied, kConfirmed, kRejected };

    FlowKey to_server;  // Once both are known, these are the keys of the connection's flows.
    FlowKey to_client;
    Nanos first_time = 0;
    Nanos last_time = 0;  // Of the message that is being repeated.
    std::uint64_t first_frame = 0;
    std::uint64_t service_id = 0;
    CmSettings settings;  // The server's, from the REQ.
    std::uint32_t repeats = 0;
    std::uint16_t mtu = 0;
    wire::Transport transport = wire::Transport::kRc;
    wire::Direction direction = wire::Direction::kUnknown;  // From the client.
    Stage stage = Stage::kRequested;
  };

  Handshake* find(const FlowKey& from_client, std::uint32_t id);
  Tag tag_of(const Handshake* handshake) const;
  Tag on_request(const FlowKey& path, wire::Direction direction, const wire::CmMessage& message);
  Tag on_reply(const FlowKey& path, const wire::CmMessage& message);
  Tag on_rejection(const FlowKey& path, const wire::CmMessage& message);
  Tag on_disconnect(const FlowKey& path, const wire::CmMessage& message);
  Tag advance(Handshake* handshake, Handshake::Stage from, Handshake::Stage to);
  void on_repeat(Handshake& handshake);
  HandshakeEvent event_of(const Handshake& handshake, HandshakeEvent::What what) const;
  bool connect(const Handshake& handshake, std::uint8_t client_rnr_retries);
  void close(Slot slot);

  TransportState& port_;
  Lifecycle& lifecycle_;
  Pairing& pairing_;
  RecentMap<Handshake> handshakes_{65'536};  // By client, server, and the client's communication ID.
  std::uint32_t last_number_ = 0;
};

}  // namespace rocesniff::analysis
