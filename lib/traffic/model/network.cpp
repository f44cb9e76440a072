#include "rocesniff/traffic/model/network.h"

#include <memory>

#include "rocesniff/wire/psn.h"
#include "rocesniff/wire/source_port.h"

namespace rocesniff::traffic::model {

bool Network::step() {
  if (agenda_.empty()) return false;
  const auto next = agenda_.extract(agenda_.begin());
  now_ = next.key();
  next.mapped()();
  return true;
}

void Network::send(Transit transit, std::function<void(bool)> arrive) {
  transit.spec.route.ip_id = ++ip_ids_[transit.from];
  const Fate given = fate(transit);
  if (transit.is_sent()) show_to_tap(transit, given);
  after(kLatency + given.delay, [this, transit, given, arrive = std::move(arrive)] {
    if (!transit.is_sent()) show_to_tap(transit, given);
    const bool left_marked = (transit.spec.route.traffic_class & 3) == 3;
    if (arrive && !given.lost && !given.corrupted) arrive(given.marked || left_marked);
  });
}

void Network::send_cm(std::uint8_t from, std::uint8_t to, const wire::CmMessage& message) {
  // The packet borrows the datagram, which must outlive its journey.
  const auto mad = std::make_shared<wire::MadBytes>(wire::build_cm(message));
  wire::Route route = site_.route(from, to, 0);
  route.udp_source_port = wire::udp_port_for(1, 1);
  send({from, to, wire::mad_packet(route, *mad, mad_psns_[from]++ & wire::kPsnMask)}, [mad](bool /*marked*/) {});
}

void Network::show_to_tap(Transit transit, const Fate& given) {
  const bool crossed_network = !transit.is_sent();
  if (given.missed_by_tap || (crossed_network && given.lost)) return tap_(transit, given, {});
  if (crossed_network && given.marked) {
    if (site_.encap == wire::Encap::kInfiniBand) {
      transit.spec.headers.bth.fecn = true;
    } else {
      transit.spec.route.traffic_class |= 3;
    }
  }
  std::vector<std::uint8_t> frame = wire::build(transit.spec);
  if (crossed_network && given.corrupted) frame[wire::built_payload_offset(transit.spec)] ^= 0x10;
  if (given.rewritten_by_tap) {
    // As a mirror does that changes a covered field, here the P_Key, and leaves the ICRC.
    frame[wire::built_payload_offset(transit.spec) - transit.info().header_bytes - wire::kBthSize + 2] ^= 0x80;
  }
  tap_(transit, given, frame);
}

}  // namespace rocesniff::traffic::model
