#include "rocesniff/pipeline/port_sample.h"

#include <algorithm>
#include <string>

namespace rocesniff::pipeline {
namespace {

using analysis::PortSample;

// Events must not be missed because a read was slow, and no rate is made of them, so an old value will do.
PortSample::Total last_known(const host::CounterReading& reading, std::string_view name) {
  const host::CounterValue* value = reading.last_known(name);
  return value != nullptr ? std::optional(value->total) : std::nullopt;
}

PortSample::Pauses pauses_in(const host::CounterReading& reading, const std::string& direction) {
  PortSample::Pauses pauses;
  for (int priority = 0; priority < host::kPriorities; ++priority) {
    pauses.frames[priority] = reading.find(direction + "_prio_pause", priority);
    pauses.microseconds[priority] = reading.find(direction + "_prio_pause_duration_seconds", priority);
  }
  pauses.frames[PortSample::kWholeLink] = reading.find(direction + "_pause_ctrl_phy");
  pauses.microseconds[PortSample::kWholeLink] = reading.find(direction + "_global_pause_duration_seconds");
  return pauses;
}

PortSample::Total rdma_bytes_in(const host::CounterReading& reading) {
  constexpr std::uint64_t kBytesPerCount = 4;
  const auto received = reading.find("port_rcv_data_bytes");
  const auto sent = reading.find("port_xmit_data_bytes");
  if (!received || !sent) return std::nullopt;
  return (*received + *sent) * kBytesPerCount;
}

}  // namespace

PortSample sample_of(const host::CounterReading& reading) {
  return {.time = reading.time,
          .link_up = reading.link_up,
          .link_downs = {last_known(reading, "link_downed"), last_known(reading, "link_down_events_phy")},
          .physical_errors = {last_known(reading, "rx_crc_errors_phy"), last_known(reading, "rx_symbol_err_phy"),
                              last_known(reading, "symbol_error"), last_known(reading, "port_rcv_errors")},
          .bytes = rdma_bytes_in(reading),
          .timeouts = last_known(reading, "local_ack_timeout_err"),
          .retries_exceeded = std::max(last_known(reading, "req_transport_retries_exceeded"),
                                       last_known(reading, "retry_exceeded_err")),
          .rnr_retries_exceeded = last_known(reading, "req_rnr_retries_exceeded"),
          .remote_errors = {last_known(reading, "req_remote_access_errors"),
                            last_known(reading, "req_remote_invalid_request")},
          .completion_errors = {reading.find("req_cqe_error"), reading.find("resp_cqe_error")},
          .flushes = {reading.find("req_cqe_flush_error"), reading.find("resp_cqe_flush_error")},
          .complete = reading.complete,
          .pauses_received = pauses_in(reading, "rx"),
          .pauses_sent = pauses_in(reading, "tx"),
          .pause_storms = last_known(reading, "tx_pause_storm_error_events"),
          .discards = reading.find("rx_discards_phy"),
          .pci_stalled_seconds = reading.find("outbound_pci_stalled_wr_events"),
          .pci_stalled_percent = reading.find("outbound_pci_stalled_wr_ratio")};
}

}  // namespace rocesniff::pipeline
