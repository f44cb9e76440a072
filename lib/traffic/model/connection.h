#pragma once

#include <cstdint>
#include <memory>

#include "rocesniff/traffic/model/queue_pair.h"

namespace rocesniff::traffic::model {

// A handle to an RC connection between the local host and a peer. Copies share the connection.
class Connection {
 public:
  enum class Client { kLocal, kRemote };

  static constexpr Nanos kSetUpTime = 300 * kMicrosecond;

  // Its local QP is `first_qp` + `number`, and its remote one 0x1000 more. Nothing is sent yet.
  Connection(Network& network, int number, std::uint32_t first_qp, std::uint8_t peer);

  QueuePair& local() const { return *local_; }
  QueuePair& remote() const { return *remote_; }
  // Changes both ends.
  template <typename T, typename Value>
  const Connection& set(T QueuePair::Settings::*setting, Value value) const {
    local_->settings.*setting = remote_->settings.*setting = static_cast<T>(value);
    return *this;
  }

  // RDMA-CM's messages. The whole handshake is over within kSetUpTime.
  void connect(Client client, std::uint16_t service_port) const;
  void request(Client client, std::uint16_t service_port) const;
  void reject(Client client, std::uint16_t reason, wire::Bytes private_data = {}) const;
  void disconnect(Client asking) const;

 private:
  const QueuePair::Settings& end(Client which) const { return (which == Client::kLocal ? local_ : remote_)->settings; }
  wire::CmMessage message(wire::CmKind kind, Client sender) const;
  void send_later(Nanos delay, Client sender, const wire::CmMessage& cm) const;

  Network* network_;
  std::shared_ptr<QueuePair> local_;
  std::shared_ptr<QueuePair> remote_;
};

}  // namespace rocesniff::traffic::model
