#include "rocesniff/host/counter_table.h"

namespace rocesniff::host {
namespace {

constexpr CounterSource kHw = CounterSource::kHwCounters;
constexpr CounterSource kPort = CounterSource::kCounters;
constexpr CounterSource kNetdev = CounterSource::kEthtool;
constexpr double kMicroseconds = 1e-6;
constexpr double kPercent = 0.01;
constexpr double kWords = 4;

constexpr CounterInfo kCounterTable[] = {
    // What coverage is measured against comes first, so that it is read closest to the time of asking.
    {"port_rcv_packets", kPort, 64, "RDMA packets that the port received."},
    {"port_xmit_packets", kPort, 64, "RDMA packets that the port sent."},
    {"rcvd_pkts", kHw, 64, "Packets that Soft-RoCE received."},
    {"sent_pkts", kHw, 64, "Packets that Soft-RoCE sent."},
    {"port_rcv_data", kPort, 64, "RDMA bytes that the port received.", "port_rcv_data_bytes", kWords},
    {"port_xmit_data", kPort, 64, "RDMA bytes that the port sent.", "port_xmit_data_bytes", kWords},
    // InfiniBand's narrow counters stop at their highest value, so a fall is a reset.
    {"link_downed", kPort, 64, "Times that the link failed to recover and went down."},
    {"symbol_error", kPort, 64, "Symbol errors on an InfiniBand link."},
    {"port_rcv_errors", kPort, 64, "Damaged packets that an InfiniBand port received."},

    {"np_cnp_sent", kHw, 64, "CNPs that the card sent in answer to CE marks."},
    {"np_ecn_marked_roce_packets", kHw, 64, "RoCE packets that the card received with a CE mark."},
    {"rp_cnp_handled", kHw, 64, "CNPs that made the card slow a QP."},
    {"rp_cnp_ignored", kHw, 64, "CNPs that the card ignored: congestion control is off for their priority."},
    {"rx_icrc_encapsulated", kHw, 64, "RoCE packets that the card received with a bad ICRC."},
    {"out_of_buffer", kHw, 32, "Packets dropped because a QP of this port had no receive posted."},
    {"packet_seq_err", kHw, 32, "Sequence error NAKs that the card received."},
    {"out_of_sequence", kHw, 32, "Requests that the card received out of sequence."},
    {"duplicate_request", kHw, 32, "Requests that the card received a second time."},
    {"implied_nak_seq_err", kHw, 32, "Answers that showed a READ or atomic response to be missing."},
    {"local_ack_timeout_err", kHw, 32, "Times that a QP's ACK timer ran out."},
    {"rnr_nak_retry_err", kHw, 32, "Receiver-not-ready NAKs that the card received."},
    {"roce_adp_retrans", kHw, 32, "Adaptive retransmissions."},
    {"roce_adp_retrans_to", kHw, 32, "Times that the adaptive retransmission timer ran out."},
    {"roce_slow_restart_cnps", kHw, 32, "CNPs that the card made after a loss, not for congestion."},
    {"req_transport_retries_exceeded", kHw, 32, "Requests that ran out of retries."},
    {"req_rnr_retries_exceeded", kHw, 32, "Requests that ran out of receiver-not-ready retries."},
    {"req_remote_access_errors", kHw, 32, "Requests that the peer refused with an access error."},
    {"req_remote_invalid_request", kHw, 32, "Requests that the peer refused as invalid."},
    // Errors are read before flushes, so that their difference is never too high.
    {"req_cqe_error", kHw, 32, "Requests that completed with an error."},
    {"req_cqe_flush_error", kHw, 32, "Requests that were flushed from a QP in the error state."},
    {"resp_cqe_error", kHw, 32, "Receives that completed with an error."},
    {"resp_cqe_flush_error", kHw, 32, "Receives that were flushed from a QP in the error state."},
    {"out_of_seq_request", kHw, 64, "Requests that Soft-RoCE received out of sequence."},
    {"rcvd_seq_err", kHw, 64, "Sequence error NAKs that Soft-RoCE acted on."},
    {"rcvd_rnr_err", kHw, 64, "Receiver-not-ready NAKs that Soft-RoCE received."},
    {"retry_exceeded_err", kHw, 64, "Soft-RoCE requests that ran out of retries."},

    {"rx_packets_phy", kNetdev, 64, "Frames from the wire, for any function of the card."},
    {"tx_packets_phy", kNetdev, 64, "Frames sent on the wire, by any function of the card."},
    {"rx_vport_unicast_packets", kNetdev, 64, "Unicast frames other than RDMA that this function received."},
    {"tx_vport_unicast_packets", kNetdev, 64, "Unicast frames other than RDMA that this function sent."},
    {"rx_vport_multicast_packets", kNetdev, 64, "Multicast frames other than RDMA that this function received."},
    {"tx_vport_multicast_packets", kNetdev, 64, "Multicast frames other than RDMA that this function sent."},
    {"rx_prio{}_pause", kNetdev, 64, "PFC pause frames from the network.", "rx_prio_pause"},
    {"tx_prio{}_pause", kNetdev, 64, "PFC pause frames that this host sent.", "tx_prio_pause"},
    {"rx_prio{}_pause_duration", kNetdev, 64, "Time for which the network paused this host.",
     "rx_prio_pause_duration_seconds", kMicroseconds},
    {"tx_prio{}_pause_duration", kNetdev, 64, "Time for which this host paused the network.",
     "tx_prio_pause_duration_seconds", kMicroseconds},
    {"rx_global_pause_duration", kNetdev, 64, "Time for which the network paused the whole link.",
     "rx_global_pause_duration_seconds", kMicroseconds},
    {"tx_global_pause_duration", kNetdev, 64, "Time for which this host paused the whole link.",
     "tx_global_pause_duration_seconds", kMicroseconds},
    {"rx_pause_ctrl_phy", kNetdev, 64, "Pause frames of any kind from the network."},
    {"tx_pause_ctrl_phy", kNetdev, 64, "Pause frames of any kind that this host sent."},
    {"tx_pause_storm_error_events", kNetdev, 64, "Times that the card was stalled so long that it stopped pausing."},
    {"rx_discards_phy", kNetdev, 64, "Frames dropped because the port's buffer was full."},
    {"rx_crc_errors_phy", kNetdev, 64, "Frames received with a bad Ethernet checksum."},
    {"rx_symbol_err_phy", kNetdev, 64, "Frames dropped for physical coding errors."},
    {"link_down_events_phy", kNetdev, 32, "Times that the Ethernet link went down."},
    {"outbound_pci_stalled_wr", kNetdev, 0,
     "The share of the last second in which the card's PCIe writes were stalled.", "outbound_pci_stalled_wr_ratio",
     kPercent},
    {"outbound_pci_stalled_wr_events", kNetdev, 32, "Seconds in which PCIe writes were stalled over 30% of the time."},
};

}  // namespace

std::span<const CounterInfo> counter_table() { return kCounterTable; }

}  // namespace rocesniff::host
