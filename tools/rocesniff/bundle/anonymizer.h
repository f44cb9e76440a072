#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "rocesniff/wire/build.h"
#include "rocesniff/wire/mad.h"

namespace rocesniff::tool {

// Makes packets and descriptions fit for strangers. It builds each anew from the fields that diagnosis needs, so what
// it does not know of cannot get through.
class Anonymizer {
 public:
  // Writes the RDMA packets of one capture to another, with their ICRC verdicts. Throws Error.
  void copy_packets(const std::string& from, const std::string& to, std::uint16_t udp_port);
  // Keeps numbers, times and fixed words; maps addresses; drops the process and all other text.
  nlohmann::json describe(const nlohmann::json& original);
  // A line for each address: what it became, and what it was.
  std::string key() const;

 private:
  wire::Address map(const wire::Address& address);
  wire::Route route_of(const wire::Frame& frame, const wire::Packet& packet);
  wire::MadBytes bare_mad(wire::Bytes mad);
  // The result borrows `buffer_`.
  wire::Frame rebuild(const wire::Frame& frame, const wire::Packet& packet, std::uint32_t packet_end);

  std::map<wire::Address, wire::Address> addresses_;
  std::uint32_t hosts_ = 0;
  std::uint16_t lids_ = 0;
  std::vector<std::uint8_t> buffer_;
};

}  // namespace rocesniff::tool
