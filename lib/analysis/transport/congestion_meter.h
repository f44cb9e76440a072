#pragma once

#include <cstdint>

#include "rocesniff/analysis/transport/flow_machine.h"

namespace rocesniff::analysis {

// Counts a flow's CE marks and CNPs, and measures its rate before and while they come.
class CongestionMeter : public FlowMachine {
 public:
  using FlowMachine::FlowMachine;

  void on_mark(const wire::Packet& packet);
  // A CNP that this flow carries. It slows the flow's peer.
  void on_cnp();
  // Each packet while the flow is congested, before its PSN is followed.
  void measure(const wire::Frame& frame, const wire::Packet& packet);
  // The same for a run of packets, the last of them at `until`.
  void measure_run(std::uint64_t packets, std::uint64_t bytes, Nanos until, bool whole_messages);
  void review(bool finishing);

 private:
  Congestion& on_signal();
  bool take_baseline(Nanos until, bool whole_messages);
  std::uint64_t packets_skipped(const wire::Packet& packet) const;
};

}  // namespace rocesniff::analysis
