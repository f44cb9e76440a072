#include "rocesniff/traffic/model/stage.h"

namespace rocesniff::traffic::model {

Stage::Stage(const Site& site, std::uint64_t seed)
    : network(site, seed,
              [this](const Transit& transit, const Fate& fate, wire::Bytes bytes) { record(transit, fate, bytes); }),
      scenario_{Recording(site.link())} {}

Connection Stage::open(std::uint8_t peer) {
  constexpr std::uint32_t kFirstQp = 0x2000;
  Connection connection(network, static_cast<int>(connections_.size()), kFirstQp, peer);
  connections_.push_back(connection);
  scenario_.connections.push_back({network.site().address(Site::kLocalHost), network.site().address(peer),
                                   connection.local().settings.number, connection.remote().settings.number});
  return connection;
}

void Stage::post(QueuePair& end, Verb verb, std::uint32_t length, int count, Nanos period, Nanos start) {
  for (int i = 0; i < count; ++i) {
    const auto jitter = static_cast<Nanos>(network.pick(0, static_cast<std::uint64_t>(period / 8)));
    network.after(start + i * period + jitter, [&end, verb, length] { end.post(verb, length); });
  }
}

void Stage::record(const Transit& transit, const Fate& fate, wire::Bytes bytes) {
  const auto add = [this, &transit](std::uint64_t TrueCounts::*count, std::uint64_t amount) {
    scenario_.totals.*count += amount;
    if (transit.connection >= 0)
      scenario_.connections[static_cast<std::size_t>(transit.connection)].counts.*count += amount;
  };
  const auto count_if = [&add](std::uint64_t TrueCounts::*count, bool condition) { add(count, condition ? 1 : 0); };
  const bool received = !transit.is_sent();
  count_if(&TrueCounts::lost_by_network, fate.lost);
  count_if(&TrueCounts::missed_by_capture, fate.missed_by_tap && !(received && fate.lost));
  if (bytes.empty()) return;

  scenario_.recording.add(network.now(), bytes);
  const wire::OpcodeInfo& info = transit.info();
  const wire::TransportHeaders& headers = transit.spec.headers;
  const bool corrupted = received && fate.corrupted;
  count_if(&TrueCounts::packets, true);
  count_if(&TrueCounts::icrc_bad, corrupted || fate.rewritten_by_tap);
  count_if(&TrueCounts::cnp, info.operation == wire::Operation::kCnp);
  count_if(&TrueCounts::ce, (transit.spec.route.traffic_class & 3) == 3 || headers.bth.fecn);
  if (transit.connection < 0) return;
  if (info.operation == wire::Operation::kAck) {
    count_if(&TrueCounts::seq_naks, wire::is_sequence_nak(headers.aeth.syndrome));
    count_if(&TrueCounts::rnr_naks, wire::is_rnr_nak(headers.aeth.syndrome));
  } else if (info.operation != wire::Operation::kCnp) {
    const bool fresh = seen_.emplace(transit.connection, transit.from, info.is_request(), transit.sequence).second;
    count_if(&TrueCounts::resent, !fresh);
    add(&TrueCounts::payload_bytes, fresh ? transit.spec.payload.size() : 0);
    // A READ request stands for the PSNs of all its responses.
    if (info.operation != wire::Operation::kReadRequest) return;
    const std::uint32_t mtu = connections_[static_cast<std::size_t>(transit.connection)].local().settings.mtu;
    for (std::uint32_t i = 1; i * mtu < headers.reth.length; ++i)
      seen_.emplace(transit.connection, transit.from, true, transit.sequence + i);
  }
}

Scenario Stage::run() {
  while (network.step()) continue;
  for (std::size_t i = 0; i < connections_.size(); ++i) {
    const std::uint64_t timeouts = connections_[i].local().timeouts() + connections_[i].remote().timeouts();
    scenario_.connections[i].counts.timeouts = timeouts;
    scenario_.totals.timeouts += timeouts;
  }
  return std::move(scenario_);
}

}  // namespace rocesniff::traffic::model
