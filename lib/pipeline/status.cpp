#include "rocesniff/pipeline/status.h"

#include <algorithm>

namespace rocesniff::pipeline {

analysis::Verdict Status::verdict() const {
  analysis::Verdict all;
  for (const PortStatus& port : ports) all.merge(port.verdict);
  if (!responsive || ports.empty()) all.add(analysis::Verdict::Reason::kNotCapturing, std::nullopt);
  return all;
}

bool Status::all_ended() const {
  return std::all_of(ports.begin(), ports.end(),
                     [](const PortStatus& port) { return port.capture.state == PortState::kEnded; });
}

bool Status::partial() const {
  return std::any_of(ports.begin(), ports.end(), [](const PortStatus& port) { return port.partial; });
}

Sides::Sides(const analysis::Connection& connection) {
  using wire::Direction;
  const bool a_is_local =
      connection.a_to_b.direction == Direction::kTx || connection.b_to_a.direction == Direction::kRx;
  const bool b_is_local =
      !a_is_local && (connection.a_to_b.direction == Direction::kRx || connection.b_to_a.direction == Direction::kTx);
  known = a_is_local || b_is_local;
  near = b_is_local ? &connection.b : &connection.a;
  far = b_is_local ? &connection.a : &connection.b;
}

const host::OwnedQp* find_owner(const host::OwnerTable& owners, std::string_view device, int port,
                                const analysis::Endpoint& local, const analysis::Endpoint& remote) {
  return local.qp ? owners.find(device, port, *local.qp, remote.qp) : nullptr;
}

const host::OwnedQp* find_owner(const host::OwnerTable& owners, const PortStatus& port,
                                const analysis::Connection& connection) {
  const Sides sides(connection);
  return sides.known ? find_owner(owners, port.device, port.port, *sides.near, *sides.far) : nullptr;
}

}  // namespace rocesniff::pipeline
