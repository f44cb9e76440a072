#pragma once

#include "rocesniff/analysis/transport/state.h"

namespace rocesniff::analysis {

// Gives lib/storage the transport's view of each packet, and turns the commands that it follows into events.
class StorageCommands final : public Listener {
 public:
  explicit StorageCommands(TransportState& port) : port_(port), answers_(port.flows) {}

  // For a packet that the command tracker wants, and that is neither resent nor a copy.
  void on_packet(Slot connection, const wire::Frame& frame, const wire::Packet& packet);

  void on_paired(const FlowView& flow, std::uint64_t vanished_id) override;
  void on_disconnect(const FlowView& flow) override;
  void on_capture_gap(const std::optional<FlowView>& flow, const CaptureGap& gap) override;
  void on_tick(bool finishing) override;

  storage::Observer observer;

 private:
  // A flow's answers when it was last looked at, and the time of those that came late with no resend, as under PFC.
  struct Answers {
    Latency seen;
    Nanos late = 0;
  };

  Nanos network_time(Slot connection);
  bool judge(const storage::Waiting& waiting, bool disconnected);

  TransportState& port_;
  SideTable<Answers> answers_;
};

}  // namespace rocesniff::analysis
