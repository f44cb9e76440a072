#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "bundle/address_map.h"
#include "rocesniff/wire/build.h"
#include "rocesniff/wire/mad.h"

namespace rocesniff::tool {

// Makes packets and descriptions fit for strangers. It builds each anew from the fields that diagnosis needs, so what
// it does not know of cannot get through.
class Anonymizer {
 public:
  explicit Anonymizer(AddressMap& addresses) : addresses_(addresses) {}

  // Writes the RDMA packets of one capture to another, with their ICRC verdicts. Throws Error.
  void copy_packets(const std::string& from, const std::string& to, std::uint16_t udp_port);
  // Keeps numbers, times and fixed words; maps addresses; drops the process and all other text.
  nlohmann::json describe(const nlohmann::json& original);

 private:
  wire::Address map(const wire::Address& address) { return addresses_.map(address); }
  wire::Route route_of(const wire::Frame& frame, const wire::Packet& packet);
  wire::MadBytes bare_mad(wire::Bytes mad);
  // The result borrows `buffer_`.
  wire::Frame rebuild(const wire::Frame& frame, const wire::Packet& packet, std::uint32_t packet_end);

  AddressMap& addresses_;
  std::vector<std::uint8_t> buffer_;
};

}  // namespace rocesniff::tool
