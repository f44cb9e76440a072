// Every metric: its name, labels and help, and where its values come from. A new one also needs its row in
// docs/metrics.md, with the same help.

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "rocesniff/base/text.h"
#include "rocesniff/base/version.h"
#include "rocesniff/serve/metrics/family.h"
#include "rocesniff/serve/metrics/finding_series.h"
#include "rocesniff/wire/mad.h"
#include "rocesniff/wire/opcode.h"

namespace rocesniff::serve {
namespace {

using analysis::SeriesCounts;
using analysis::Totals;
using pipeline::Status;
using Collector = std::function<void(const PortView&, Series&)>;

constexpr Family::Type kCounter = Family::Type::kCounter;
constexpr Family::Type kGauge = Family::Type::kGauge;
constexpr Family::Type kHistogram = Family::Type::kHistogram;

constexpr std::array kEveryDirection{wire::Direction::kRx, wire::Direction::kTx, wire::Direction::kUnknown};

// For each port.
constexpr std::size_t kMostAddressSeries = 16;

class Table {
 public:
  void port(const std::string& name, Family::Type type, std::vector<std::string> labels, std::string_view help,
            Collector collect) {
    labels.insert(labels.begin(), {"device", "port"});
    families_.push_back({"rocesniff_" + name, type, std::move(labels), std::string(help), std::move(collect), {}});
  }
  void daemon(const std::string& name, Family::Type type, std::vector<std::string> labels, std::string_view help,
              std::function<void(const Status&, Series&)> collect) {
    families_.push_back({"rocesniff_" + name, type, std::move(labels), std::string(help), {}, std::move(collect)});
  }
  template <typename T, typename Part>
  void total(const std::string& name, Family::Type type, T Part::*field, std::string_view help) {
    port(name, type, {}, help, [field](const PortView& p, Series& out) { out.add({}, p.totals.*field); });
  }
  void flow(const std::string& name, std::uint64_t SeriesCounts::*field, std::string_view help) {
    port(name, kCounter, {"src", "dst", "qp"}, help, [field](const PortView& p, Series& out) {
      for (const PortView::Flow& each : p.flows) out.add({each.src, each.dst, each.qp}, each.counts->*field);
    });
  }

  std::vector<Family> take() { return std::move(families_); }

 private:
  std::vector<Family> families_;
};

std::uint64_t of_direction(const analysis::ByDirection& counts, wire::Direction way) {
  return counts[static_cast<std::size_t>(way)];
}

std::string mad_label(std::string_view name, std::uint8_t code) {
  return name.empty() ? fmt::format("{:#04x}", code) : std::string(name);
}
std::string class_label(std::uint8_t mgmt_class) { return mad_label(wire::mad_class_name(mgmt_class), mgmt_class); }
std::string method_label(std::uint8_t mgmt_class, std::uint8_t method) {
  return mad_label(wire::mad_method_name(mgmt_class, method), method);
}

Collector by_opcode(std::array<analysis::ByDirection, 256> Totals::*field) {
  return [field](const PortView& p, Series& out) {
    for (std::size_t opcode = 0; opcode < 256; ++opcode) {
      if (analysis::sum(p.totals.packets_by_opcode[opcode]) == 0) continue;
      for (const wire::Direction way : kEveryDirection) {
        if (of_direction(p.totals.packets_by_opcode[opcode], way) == 0) continue;
        out.add({wire::opcode_name(static_cast<std::uint8_t>(opcode)), direction_name(way)},
                of_direction((p.totals.*field)[opcode], way));
      }
    }
  };
}

template <typename Enum, std::size_t N>
Collector by_name_and_direction(std::array<analysis::ByDirection, N> Totals::*field, std::string_view (*name)(Enum)) {
  return [field, name](const PortView& p, Series& out) {
    for (std::size_t row = 0; row < N; ++row) {
      for (const wire::Direction way : kEveryDirection) {
        out.add({name(static_cast<Enum>(row)), direction_name(way)}, of_direction((p.totals.*field)[row], way));
      }
    }
  };
}

Collector carried(pipeline::Measure pipeline::PortTraffic::*measure) {
  return [measure](const PortView& p, Series& out) {
    for (const wire::Direction way : kEveryDirection) {
      out.add({direction_name(way)}, std::floor((p.status.carried.*measure).total[static_cast<std::size_t>(way)]));
    }
  };
}

// Where there is no room for all, those in use come first.
void add_own_addresses(const PortView& p, Series& out) {
  std::set<wire::Address> added;
  const auto add = [&](const wire::Address& address) {
    if (added.size() < kMostAddressSeries && added.insert(address).second) out.add({address.to_string()}, 1);
  };
  for (const PortView::Flow& flow : p.flows) {
    if (flow.local_address) add(*flow.local_address);
  }
  for (const wire::Address& address : p.status.capture.own_addresses) add(address);
}

void add_port_metrics(Table& table) {
  using pipeline::PortTraffic;
  table.port("port_bytes_total", kCounter, {"direction"}, "RDMA bytes that the port carried.",
             carried(&PortTraffic::bytes));
  table.port("port_packets_total", kCounter, {"direction"}, "RDMA packets that the port carried.",
             carried(&PortTraffic::packets));
  table.port("port_cnp_packets_total", kCounter, {"direction"}, "CNPs that the port carried.",
             carried(&PortTraffic::cnp));
  table.port("port_ce_packets_total", kCounter, {"direction"}, "Packets with a CE mark that the port carried.",
             carried(&PortTraffic::ce));
  table.port("port_resent_packets_total", kCounter, {}, "Resent packets, with an estimate of those that were missed.",
             [](const PortView& p, Series& out) {
               out.add({},
                       std::floor(p.status.carried.resent.total[static_cast<std::size_t>(wire::Direction::kUnknown)]));
             });
}

void add_packet_metrics(Table& table) {
  table.total("frames_total", kCounter, &Totals::frames, "Frames that the source delivered.");
  table.port("packets_total", kCounter, {"opcode", "direction"}, "RDMA packets.",
             by_opcode(&Totals::packets_by_opcode));
  table.port("bytes_total", kCounter, {"opcode", "direction"}, "Bytes of RDMA packets, as whole frames.",
             by_opcode(&Totals::bytes_by_opcode));
  table.total("non_rdma_frames_total", kCounter, &Totals::non_rdma, "Frames that are not RDMA.");
  table.total("malformed_frames_total", kCounter, &Totals::malformed, "Frames with RDMA framing and no whole BTH.");
  table.port("icrc_checks_total", kCounter, {"result", "direction"}, "Packets by the result of their ICRC check.",
             by_name_and_direction(&Totals::icrc, wire::icrc_name));
  table.port(
      "mads_total", kCounter, {"class", "method"}, "Management datagrams on the wire.",
      [](const PortView& p, Series& out) {
        for (const analysis::MadCount& mad : p.totals.mads) {
          out.add({class_label(mad.management_class), method_label(mad.management_class, mad.method)}, mad.count);
        }
        if (p.totals.other_mads > 0) out.add({"other", "other"}, p.totals.other_mads);
      });
}

void add_congestion_metrics(Table& table) {
  table.port("cnp_packets_total", kCounter, {"direction"}, "Congestion notification packets.",
             [](const PortView& p, Series& out) {
               for (const wire::Direction way : kEveryDirection) {
                 out.add({direction_name(way)}, of_direction(p.totals.cnp, way));
               }
             });
  table.port("ecn_packets_total", kCounter, {"codepoint", "direction"},
             "Packets by ECN codepoint. On InfiniBand, FECN counts as CE.",
             by_name_and_direction(&Totals::ecn, wire::ecn_name));
  table.total("ce_to_cnp_seconds", kHistogram, &Totals::ce_to_cnp, "Time from a CE mark to its CNP.");
  table.port("pause_frames_total", kCounter, {"priority"}, "Pause frames that the source delivered. Cards hide them.",
             [](const PortView& p, Series& out) {
               for (std::size_t priority = 0; priority < p.totals.pause_frames.size(); ++priority) {
                 const std::uint64_t count = p.totals.pause_frames[priority];
                 if (count > 0) out.add({std::to_string(priority)}, count);
               }
             });
  table.port("peak_millisecond_bytes", kGauge, {}, "The most bytes in one millisecond of the last minute.",
             [](const PortView& p, Series& out) { out.add({}, p.totals.recent_peak.bytes); });
  table.port("peak_millisecond_ce_packets", kGauge, {}, "The most CE marks in one millisecond of the last minute.",
             [](const PortView& p, Series& out) { out.add({}, p.totals.recent_peak.ce); });
  table.port("peak_millisecond_cnp_packets", kGauge, {}, "The most CNPs in one millisecond of the last minute.",
             [](const PortView& p, Series& out) { out.add({}, p.totals.recent_peak.cnp); });
}

void add_transport_metrics(Table& table) {
  table.total("payload_bytes_total", kCounter, &Totals::payload_bytes, "SEND, WRITE and READ data, each PSN once.");
  table.total("messages_total", kCounter, &Totals::messages, "Whole messages.");
  table.total("resent_packets_total", kCounter, &Totals::resent, "Packets whose PSN was seen before.");
  table.port("naks_total", kCounter, {"type"}, "Negative acknowledgements.", [](const PortView& p, Series& out) {
    out.add({"sequence"}, p.totals.seq_naks);
    out.add({"rnr"}, p.totals.rnr_naks);
    out.add({"fatal"}, p.totals.fatal_naks);
  });
  table.total("timeouts_total", kCounter, &Totals::timeouts, "Rewinds that follow silence and no NAK.");
  table.total("duplicate_packets_total", kCounter, &Totals::duplicates, "Copies that a mirror delivered twice.");
  table.total("ack_latency_seconds", kHistogram, &Totals::ack_latency, "Time from a request to its acknowledgement.");
}

void add_storage_metrics(Table& table) {
  using Target = storage::TargetSummary;
  const auto each_target = [](auto add) -> Collector {
    return [add](const PortView& p, Series& out) {
      for (const Target& target : p.totals.storage_targets) {
        add(target, target.address ? target.address->to_string() : "other", out);
      }
    };
  };
  table.port("storage_commands_total", kCounter, {"protocol", "target", "kind"}, "Storage commands.",
             each_target([](const Target& target, const std::string& address, Series& out) {
               for (std::size_t i = 0; i < storage::kKindCount; ++i) {
                 out.add({target.protocol, address, name(static_cast<storage::Kind>(i))}, target.commands[i]);
               }
             }));
  table.port("storage_errors_total", kCounter, {"protocol", "target"}, "Commands that failed.",
             each_target([](const Target& target, const std::string& address, Series& out) {
               out.add({target.protocol, address}, target.errors);
             }));
  table.port("storage_stalled_total", kCounter, {"protocol", "target"}, "Commands that stalled.",
             each_target([](const Target& target, const std::string& address, Series& out) {
               out.add({target.protocol, address}, target.overdue);
             }));
  table.port("storage_latency_seconds", kHistogram, {"protocol", "target"}, "Time from a command to its completion.",
             each_target([](const Target& target, const std::string& address, Series& out) {
               out.add({target.protocol, address}, target.latency, /*step=*/2);
             }));
}

void add_flow_metrics(Table& table) {
  table.flow("qp_packets_total", &SeriesCounts::packets, "Packets of a flow.");
  table.flow("qp_bytes_total", &SeriesCounts::bytes, "Bytes of a flow, as whole frames.");
  table.flow("qp_cnp_packets_total", &SeriesCounts::cnp, "CNPs that slow a flow.");
  table.flow("qp_ce_packets_total", &SeriesCounts::ce, "Packets of a flow that carry a CE mark.");
  table.flow("qp_icrc_errors_total", &SeriesCounts::icrc_errors, "Packets of a flow with a bad ICRC.");
  table.flow("qp_resent_packets_total", &SeriesCounts::resent, "Resent packets of a flow.");
  table.flow("qp_naks_total", &SeriesCounts::naks, "NAKs of a flow.");
  table.port("qp_owner_info", kGauge,
             {"src", "dst", "qp", "process", "pid", "command", "slurm_job", "pod_uid", "pod_namespace", "pod_name",
              "cgroup", "module"},
             "Who holds the local end of a flow. Always 1.", [](const PortView& p, Series& out) {
               for (const PortView::Flow& flow : p.flows) {
                 if (flow.owner == nullptr || !p.names_processes) continue;
                 const host::Owner& who = *flow.owner->owner;
                 out.add({flow.src, flow.dst, flow.qp, who.to_string(), who.pid == 0 ? "" : std::to_string(who.pid),
                          who.command, who.slurm_job, who.pod, who.pod_namespace, who.pod_name, who.cgroup, who.module},
                         1);
               }
             });
  table.port("address_info", kGauge, {"address"}, "An address of this port. Always 1.", add_own_addresses);
  table.total("flows", kGauge, &Totals::flows, "One-way flows being tracked.");
  table.total("flow_evictions_total", kCounter, &Totals::evictions, "Flows forgotten to make room.");
  table.total("untracked_packets_total", kCounter, &Totals::untracked_packets, "Packets for which no flow had room.");
}

void add_finding_metrics(Table& table) {
  table.port("findings_total", kCounter, {"kind"}, "Findings raised.", [](const PortView& p, Series& out) {
    for (const analysis::KindInfo& kind : analysis::kKinds) out.add({kind.name}, p.totals.findings[index(kind.kind)]);
  });
  table.port("active_findings", kGauge, {"kind", "peer"}, "Findings that are not over.", add_active_findings);
  table.port("active_warnings", kGauge, {"kind", "peer"}, "Active findings of severity warning or error.",
             add_active_warnings);
  table.port("finding_start_time_seconds", kGauge, {"kind", "severity", "peer", "workload", "incident"},
             "When an active warning or error began, in seconds since 1970.", add_finding_start_times);
  table.total("findings_left_out_total", kCounter, &Totals::findings_left_out, "Findings for which there was no room.");
  table.daemon("incidents_total", kCounter, {"result"}, "Findings by what the flight recorder did about them.",
               [](const Status& s, Series& out) {
                 out.add({"saved"}, s.disk.recorder.saved);
                 out.add({"merged"}, s.disk.recorder.merged);
                 out.add({"skipped"}, s.disk.recorder.skipped);
                 out.add({"failed"}, s.disk.recorder.failed);
               });
}

void add_capture_metrics(Table& table) {
  table.port("capture_up", kGauge, {}, "1 while frames can arrive.",
             [](const PortView& p, Series& out) { out.add({}, p.status.capture.up()); });
  table.port("link_up", kGauge, {}, "1 while the link is up, also during a pause.",
             [](const PortView& p, Series& out) { out.add({}, p.status.counters->link_up); });
  table.port("inconclusive", kGauge, {}, "1 while a real part of the traffic is not seen or not judged.",
             [](const PortView& p, Series& out) { out.add({}, p.status.verdict.incomplete()); });
  table.port("capture_paused", kGauge, {}, "1 while paused on purpose, by a user or the guard.",
             [](const PortView& p, Series& out) { out.add({}, p.status.capture.paused()); });
  table.port("capture_evidence_only", kGauge, {},
             "1 while the port is overloaded, and keeps no data of healthy connections.",
             [](const PortView& p, Series& out) { out.add({}, p.status.evidence_only); });
  table.port("capture_info", kGauge, {"state", "mode", "slicing", "clock"}, "How the port is captured now. Always 1.",
             [](const PortView& p, Series& out) {
               const pipeline::CaptureStatus& capture = p.status.capture;
               out.add({name(capture.state), capture.mode, capture.slicing ? "on" : "off",
                        capture.hardware_clock ? "hardware" : "software"},
                       1);
             });
  table.port("capture_coverage_ratio", kGauge, {"direction"}, "RDMA packets seen, over those that the port counted.",
             [](const PortView& p, Series& out) {
               out.add({"rx"}, p.status.coverage.rx);
               out.add({"tx"}, p.status.coverage.tx);
             });
  table.port("capture_partial", kGauge, {}, "1 while frames are being missed.",
             [](const PortView& p, Series& out) { out.add({}, p.status.partial); });
  table.port("capture_reopens_total", kCounter, {}, "Times that the source was opened again.",
             [](const PortView& p, Series& out) { out.add({}, p.status.capture.reopens); });
  table.port("guard_trips_total", kCounter, {}, "Times that the guard detached the port.",
             [](const PortView& p, Series& out) { out.add({}, p.status.guard_trips); });
  table.port("dropped_frames_total", kCounter, {"stage"}, "Frames that the sniffer lost. The network did not.",
             [](const PortView& p, Series& out) {
               out.add({"source"}, p.status.capture.dropped);
               out.add({"writer"}, p.status.writes.dropped);
             });
  table.port("source_drops_upper_bound", kGauge, {}, "1 if the source's drop count includes other QPs' drops.",
             [](const PortView& p, Series& out) { out.add({}, p.status.capture.dropped_is_upper_bound); });
  table.port("workload_out_of_buffer_total", kCounter, {},
             "The card's out_of_buffer without the sniffer's share. Absent while that share is not known.",
             [](const PortView& p, Series& out) { out.add({}, p.status.workload_drops); });
  table.port("oversized_frames_total", kCounter, {}, "Frames lost for being longer than a receive buffer.",
             [](const PortView& p, Series& out) { out.add({}, p.status.capture.oversized); });
  table.port("pcie_bytes_total", kCounter, {}, "Bytes of copies and completions that the sniffer sent across PCIe.",
             [](const PortView& p, Series& out) { out.add({}, p.status.capture.pcie_bytes); });
  table.port("pcie_budget_bytes_per_second", kGauge, {}, "The bound on that rate. Absent if there is none.",
             [](const PortView& p, Series& out) { out.add({}, p.status.capture.pcie_budget); });
  table.total("blind_spells_total", kCounter, &Totals::blind_spells, "Times that the capture may have missed frames.");
}

void add_daemon_metrics(Table& table) {
  table.port("written_packets_total", kCounter, {}, "Packets written to files.",
             [](const PortView& p, Series& out) { out.add({}, p.status.writes.written); });
  table.port("written_bytes_total", kCounter, {}, "Bytes written to files.",
             [](const PortView& p, Series& out) { out.add({}, p.status.writes.written_bytes); });
  table.port("skipped_packets_total", kCounter, {}, "Packets skipped by the filter, the write budget or overload.",
             [](const PortView& p, Series& out) { out.add({}, p.status.writes.skipped); });
  table.port("queued_packets", kGauge, {}, "Packets that wait to be written.",
             [](const PortView& p, Series& out) { out.add({}, p.status.writes.queued); });
  table.daemon("disk_used_bytes", kGauge, {}, "What the captures hold.", [](const Status& s, Series& out) {
    out.add({}, s.disk.writer.disk_bytes + s.disk.recorder.disk_bytes);
  });
  table.daemon("disk_budget_bytes", kGauge, {}, "The most that the captures may hold.",
               [](const Status& s, Series& out) { out.add({}, s.disk.budget); });
  table.daemon("disk_failing", kGauge, {}, "1 while writing fails.",
               [](const Status& s, Series& out) { out.add({}, !s.disk.writer.error.empty()); });
  table.daemon("cpu_seconds_total", kCounter, {}, "CPU time that the daemon has used.",
               [](const Status& s, Series& out) { out.add({}, to_seconds(s.cpu_time)); });
  table.daemon("cpu_budget_cores", kGauge, {}, "The cores that the daemon may use.",
               [](const Status& s, Series& out) { out.add({}, s.cpu_budget); });
  table.daemon("start_time_seconds", kGauge, {}, "When the daemon started, in seconds since 1970.",
               [](const Status& s, Series& out) { out.add({}, s.started / kSecond); });
  table.daemon("build_info", kGauge, {"version"}, "The daemon's version. Always 1.",
               [](const Status&, Series& out) { out.add({version()}, 1); });
}

void add_host_metrics(Table& table) {
  table.daemon("host_mads_total", kCounter, {"device", "port", "direction", "class", "method"},
               "Management datagrams that this host's kernel handled.", [](const Status& s, Series& out) {
                 if (!s.traced_mads) return;
                 for (const auto& [kind, count] : s.traced_mads->by_kind) {
                   out.add({printable(kind.device), std::to_string(kind.port), kind.sent ? "tx" : "rx",
                            class_label(kind.mgmt_class), method_label(kind.mgmt_class, kind.method)},
                           count);
                 }
               });
  table.daemon("host_mads_left_out_total", kCounter, {},
               "The kernel's management datagrams for which there was no room.", [](const Status& s, Series& out) {
                 if (s.traced_mads) out.add({}, s.traced_mads->left_out + s.traced_mads->lost);
               });
  for (const host::CounterInfo& info : host::counter_table()) {
    const auto collect = [&info](const PortView& p, Series& out) {
      for (const host::CounterValue& value : p.status.counters->values) {
        if (value.info != &info) continue;
        if (info.by_priority()) {
          out.add({std::to_string(value.priority)}, value.exported_value());
        } else {
          out.add({}, value.exported_value());
        }
      }
    };
    std::vector<std::string> labels;
    if (info.by_priority()) labels.emplace_back("priority");
    table.port("card_" + std::string(info.name()) + (info.is_gauge() ? "" : "_total"),
               info.is_gauge() ? kGauge : kCounter, labels, info.help, collect);
  }
}

}  // namespace

std::vector<Family> metric_families() {
  Table table;
  add_port_metrics(table);
  add_packet_metrics(table);
  add_congestion_metrics(table);
  add_transport_metrics(table);
  add_storage_metrics(table);
  add_flow_metrics(table);
  add_finding_metrics(table);
  add_capture_metrics(table);
  add_daemon_metrics(table);
  add_host_metrics(table);
  return table.take();
}

}  // namespace rocesniff::serve
