#include "rocesniff/pipeline/status.h"

#include <algorithm>

namespace rocesniff::pipeline {

bool Status::all_ended() const {
  return std::all_of(ports.begin(), ports.end(),
                     [](const PortStatus& port) { return port.capture.state == PortState::kEnded; });
}

const host::OwnedQp* find_owner(const host::OwnerTable& owners, std::string_view device, int port,
                                const analysis::Endpoint& local, const analysis::Endpoint& remote) {
  return local.qp ? owners.find(device, port, *local.qp, remote.qp) : nullptr;
}

const host::OwnedQp* find_owner(const host::OwnerTable& owners, const PortStatus& port,
                                const analysis::Connection& connection) {
  using wire::Direction;
  if (connection.a_to_b.direction == Direction::kTx || connection.b_to_a.direction == Direction::kRx) {
    return find_owner(owners, port.device, port.port, connection.a, connection.b);
  }
  if (connection.a_to_b.direction == Direction::kRx || connection.b_to_a.direction == Direction::kTx) {
    return find_owner(owners, port.device, port.port, connection.b, connection.a);
  }
  return nullptr;
}

}  // namespace rocesniff::pipeline
