#pragma once

#include <cstdint>

#include "rocesniff/analysis/transport/flow_machine.h"

namespace rocesniff::analysis {

inline bool is_read(const wire::Packet& packet) {
  return wire::opcode_info(packet.opcode).operation == wire::Operation::kReadRequest;
}

// Whether the responder needs a posted receive for it.
inline bool needs_receive(const wire::Packet& packet) {
  const wire::OpcodeInfo& info = wire::opcode_info(packet.opcode);
  return info.operation == wire::Operation::kSend || info.has(wire::header::kImmediate);
}

// Follows a requester's timeouts, and the answers after them, which tell what had gone wrong. The flow has a Recovery.
class RetryTimer : public FlowMachine {
 public:
  using FlowMachine::FlowMachine;

  // It has gone back to `psn`, after waiting so long for an answer.
  void on_timeout(const wire::Packet& packet, std::uint32_t psn, Nanos waited, bool after_hole, bool after_gap);
  // Each packet of any round of retransmissions.
  void on_retransmission(const wire::Packet& packet);
  void on_answer(std::uint32_t psn);
  void review(bool finishing);

  // Adds to the flow's time lost whatever of this is not in it yet, and returns that.
  Nanos charge(Nanos since, Nanos until);

 private:
  bool continues(const Retries& retries, std::uint32_t psn) const;
  Retries::Before what_went_before(bool read, std::uint32_t psn, Nanos waited, bool after_hole) const;
  void count_answer(Retries& retries, std::uint32_t psn) const;
  void moved_on(Retries& retries) const;
  void conclude(Retries& retries) const;
  void tell(Timeout::Stage stage, const Retries& retries, Nanos cost = 0) const;
};

}  // namespace rocesniff::analysis
