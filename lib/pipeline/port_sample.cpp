#include "rocesniff/pipeline/port_sample.h"

#include <string>

namespace rocesniff::pipeline {
namespace {

using analysis::PortSample;

// Events must not be missed because a read was slow, and no rate is made of them, so an old value will do.
PortSample::Total last_known(const host::CounterReading& reading, std::string_view name) {
  for (const host::CounterValue& value : reading.values) {
    if (value.info->name() == name) return value.total;
  }
  return std::nullopt;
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
          .pauses_received = pauses_in(reading, "rx"),
          .pauses_sent = pauses_in(reading, "tx"),
          .pause_storms = last_known(reading, "tx_pause_storm_error_events"),
          .discards = reading.find("rx_discards_phy"),
          .pci_stalled_seconds = reading.find("outbound_pci_stalled_wr_events"),
          .pci_stalled_percent = reading.find("outbound_pci_stalled_wr_ratio")};
}

}  // namespace rocesniff::pipeline
