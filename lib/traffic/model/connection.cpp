#include "rocesniff/traffic/model/connection.h"

#include "rocesniff/wire/psn.h"
#include "rocesniff/wire/service.h"
#include "rocesniff/wire/source_port.h"

namespace rocesniff::traffic::model {
namespace {

constexpr std::uint32_t kRemoteQpOffset = 0x1000;
constexpr Nanos kCmTurnaround = Connection::kSetUpTime / 3;

Connection::Client other(Connection::Client side) {
  return side == Connection::Client::kLocal ? Connection::Client::kRemote : Connection::Client::kLocal;
}

}  // namespace

Connection::Connection(Network& network, int number, std::uint32_t first_qp, std::uint8_t peer)
    : network_(&network),
      local_(std::make_shared<QueuePair>(network, number)),
      remote_(std::make_shared<QueuePair>(network, number)) {
  const std::uint32_t qp = first_qp + static_cast<std::uint32_t>(number);
  const auto any_psn = [&network] { return static_cast<std::uint32_t>(network.pick(0, wire::kPsnMask)); };
  local_->settings = {Site::kLocalHost, qp, any_psn()};
  remote_->settings = {peer, qp + kRemoteQpOffset, any_psn()};
  set(&QueuePair::Settings::udp_port, wire::udp_port_for(qp, qp + kRemoteQpOffset));
  local_->join(remote_);
  remote_->join(local_);
}

wire::CmMessage Connection::message(wire::CmKind kind, Client sender) const {
  const auto id = [](const QueuePair::Settings& settings) {
    return std::uint32_t{settings.host} << 24 | settings.number;
  };
  const QueuePair::Settings& own = end(sender);
  const QueuePair::Settings& peer = end(other(sender));
  return {.kind = kind,
          .transaction_id = id(local_->settings),
          .local_id = id(own),
          .remote_id = kind == wire::CmKind::kReq ? 0 : id(peer),
          .qp = kind == wire::CmKind::kDreq ? peer.number : own.number,
          .starting_psn = peer.first_psn,
          .ca_guid = own.host,
          .responder_resources = 16,
          .initiator_depth = 16,
          .rnr_retry_count = 7};
}

void Connection::send_later(Nanos delay, Client sender, const wire::CmMessage& cm) const {
  network_->after(delay, [network = network_, from = end(sender).host, to = end(other(sender)).host, cm] {
    network->send_cm(from, to, cm);
  });
}

void Connection::request(Client client, std::uint16_t service_port) const {
  const Site& site = network_->site();
  const QueuePair::Settings& own = end(client);
  const QueuePair::Settings& server = end(other(client));
  wire::CmMessage req = message(wire::CmKind::kReq, client);
  const auto header = wire::rdma_cm_header(site.ip(own.host), static_cast<std::uint16_t>(40'000 + own.number % 20'000),
                                           site.ip(server.host));
  req.private_data = header;
  req.service_id = wire::rdma_cm_service_id(service_port);
  req.remote_cm_timeout = req.local_cm_timeout = 20;
  req.retry_count = 7;
  req.max_cm_retries = 15;
  req.pkey = 0xffff;
  req.mtu_code = wire::mtu_code(own.mtu);
  req.local_lid = site.encap == wire::Encap::kInfiniBand ? own.host : 0xffff;
  req.remote_lid = site.encap == wire::Encap::kInfiniBand ? server.host : 0xffff;
  req.local_gid = site.ip(own.host);
  req.remote_gid = site.ip(server.host);
  req.traffic_class = own.traffic_class;
  req.hop_limit = 64;
  req.ack_timeout = 14;
  network_->send_cm(own.host, server.host, req);
}

void Connection::connect(Client client, std::uint16_t service_port) const {
  request(client, service_port);
  send_later(kCmTurnaround, other(client), message(wire::CmKind::kRep, other(client)));
  send_later(2 * kCmTurnaround, client, message(wire::CmKind::kRtu, client));
}

void Connection::reject(Client client, std::uint16_t reason, wire::Bytes private_data) const {
  wire::CmMessage rej = message(wire::CmKind::kRej, other(client));
  rej.reject_reason = reason;
  rej.private_data = private_data;
  network_->send_cm(end(other(client)).host, end(client).host, rej);
}

void Connection::disconnect(Client asking) const {
  local_->destroy();
  remote_->destroy();
  send_later(0, asking, message(wire::CmKind::kDreq, asking));
  send_later(kCmTurnaround, other(asking), message(wire::CmKind::kDrep, other(asking)));
}

}  // namespace rocesniff::traffic::model
