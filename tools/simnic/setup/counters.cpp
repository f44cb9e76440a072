#include "setup/counters.h"

#include <algorithm>
#include <cmath>

#include "rocesniff/base/text.h"

namespace rocesniff::simnic {

Counters::Counters(const Profile& profile) {
  const auto define = [this](Counter::Place place, int bits, std::string_view names) {
    for (const std::string_view name : split(names, ' '))
      counters_.push_back({std::string(name), place, ~std::uint64_t{0} >> (64 - bits)});
  };
  if (profile.driver == Driver::kRxe) {
    define(Counter::Place::kHardware, 64, "sent_pkts rcvd_pkts duplicate_request out_of_seq_request link_downed");
    return;
  }
  define(Counter::Place::kPort, 64,
         "port_rcv_packets port_xmit_packets port_rcv_data port_xmit_data link_downed link_error_recovery symbol_error "
         "port_rcv_errors port_xmit_discards port_xmit_wait");
  if (profile.driver == Driver::kMlx4) {
    define(Counter::Place::kEthtool, 64, "rx_pause tx_pause rx_pause_duration tx_pause_duration rx_crc_errors");
    return;
  }
  define(Counter::Place::kHardware, 64,
         "np_cnp_sent np_ecn_marked_roce_packets rp_cnp_handled rp_cnp_ignored rx_icrc_encapsulated");
  define(Counter::Place::kHardware, 32,
         "out_of_buffer packet_seq_err out_of_sequence duplicate_request implied_nak_seq_err local_ack_timeout_err "
         "rnr_nak_retry_err roce_adp_retrans req_cqe_error resp_cqe_error req_cqe_flush_error resp_cqe_flush_error "
         "req_transport_retries_exceeded req_rnr_retries_exceeded req_remote_access_errors req_remote_invalid_request "
         "roce_adp_retrans_to roce_slow_restart_cnps");
  // The wire's frames, whichever function they belong to, and this function's frames that are not RDMA.
  define(Counter::Place::kEthtool, 64,
         "rx_packets_phy tx_packets_phy rx_vport_unicast_packets tx_vport_unicast_packets rx_vport_multicast_packets "
         "tx_vport_multicast_packets rx_vport_broadcast_packets tx_vport_broadcast_packets");
  define(Counter::Place::kEthtool, 64,
         "rx_out_of_buffer rx_prio3_pause rx_prio3_pause_duration tx_prio3_pause tx_prio3_pause_duration "
         "rx_pause_ctrl_phy tx_pause_ctrl_phy tx_pause_storm_error_events rx_discards_phy tx_discards_phy "
         "rx_crc_errors_phy rx_symbol_err_phy link_down_events_phy outbound_pci_stalled_wr "
         "outbound_pci_stalled_wr_events outbound_pci_stalled_rd outbound_pci_stalled_rd_events");
}

Counter& Counters::operator[](std::string_view name) {
  const auto found = std::ranges::find(counters_, name, &Counter::name);
  return found != counters_.end() ? *found : *counters_.insert(found, {std::string(name)});
}

void Counters::add(std::string_view name, std::uint64_t amount) {
  if (amount == 0) return;
  const auto found = std::ranges::find(counters_, name, &Counter::name);
  if (found != counters_.end()) found->value += amount;
}

void Counters::ramp(double seconds, bool attached) {
  for (Counter& counter : counters_) {
    const double rise = counter.fraction + seconds * (counter.rate + (attached ? counter.attached_rate : 0));
    const double whole = std::floor(std::min(rise, 1e18));
    counter.value += static_cast<std::uint64_t>(whole);
    counter.fraction = rise - whole;
  }
}

}  // namespace rocesniff::simnic
