#pragma once

#include <cstdint>
#include <vector>

#include "rocesniff/analysis/transport/state.h"
#include "rocesniff/analysis/transport/unpaired.h"
#include "rocesniff/wire/packet.h"

namespace rocesniff::analysis {

// Joins the two directions of a connection, since a packet names only its destination QP. A pair is right or absent.
class Pairing {
 public:
  explicit Pairing(TransportState& port) : port_(port), flows_(port.flows), unpaired_(port.flows) {}

  void on_first_packet(Slot slot);
  void on_first_request(Slot slot);
  // A request that calls for an answer, from a flow that is not paired.
  void on_unpaired_request(Slot slot, const wire::Packet& request);
  // A response or a CNP that the flow's peer, if it has one, cannot have drawn.
  void on_stray_response(Slot responder, const wire::Packet& response);
  // Notices a flow that uses several UDP source ports.
  void check_port(Slot slot, const wire::Packet& packet);
  void on_end(Slot slot);

  // Sorted by local_qp.
  void set_host_qps(std::vector<HostQp> qps) { host_qps_ = std::move(qps); }
  void pair_by_host(Slot slot);
  void pair(Slot one, Slot other, PairedBy by);
  // Whether the response is for some flow that is not paired.
  bool has_requester(Slot responder, const wire::Packet& response) const {
    return find_requester(responder, response.psn, response.udp_source_port).slot != kNoSlot;
  }

 private:
  struct Match {
    Slot slot = kNoSlot;
    PairedBy by = PairedBy::kNone;
  };

  const HostPair& requesting_hosts(Slot responder) const { return *flows_.cold(responder).hosts->reverse; }
  bool may_pair(Slot one, Slot other) const;
  bool port_names_both(Slot flow, Slot other) const;
  bool may_have_sent(Slot slot, std::uint32_t psn) const;
  bool has_sent(Slot slot, std::uint32_t psn) const;
  Match find_requester(Slot responder, std::uint32_t psn, std::uint16_t udp_port) const;
  Match find_last_asker(Slot responder, const wire::Packet& response);
  Match find_overtaken_requester(Slot responder, const wire::Packet& response) const;
  Match find_slowed_flow(Slot notifier) const;
  void check_addresses(Slot responder, std::uint32_t psn);
  void unpair(Slot slot);

  TransportState& port_;
  FlowTable& flows_;
  UnpairedFlows unpaired_;
  std::vector<HostQp> host_qps_;
};

}  // namespace rocesniff::analysis
